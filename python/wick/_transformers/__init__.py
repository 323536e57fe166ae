"""What wick knows of the conventions of Hugging Face's transformers."""
