"""What `wick.autowrap` is made of.

The source pass sends each operation of a function to a `Watcher`. During a trace that
is a `TracingWatcher`, which does at once what cannot depend on the call, and makes FX
nodes of the rest. Where neither will do, the `Plan` gets one more piece to wrap, and
the trace starts again.
"""
