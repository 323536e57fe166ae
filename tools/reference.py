"""Writes docs/reference.md from the built command, the .proto files and the pipelines.

./bazelw run //tools:reference
"""

import argparse
import difflib
import pathlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2

# The checkout itself: under Bazel, this file is a link into it.
ROOT = pathlib.Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference.md"
COMMAND = "./bazelw run //tools:reference"

INTRODUCTION = f"""\
# Reference of passes and options

`{COMMAND}` generates this page from the code.
[Passes](passes.md) says how to run them.

An option with no default here is false, 0, empty or its enum's first value, unless its
meaning says otherwise. A list is given by repeating the option, or as `[a, b]`. Options
that name modules take [patterns](passes.md#naming-modules).
"""

ANALYSES = """\
These run through [`program.analyze` and `wick analyze`](analysis.md), but for `diff`,
which is `wick.diff` and `wick diff`. Those that are passes too write their report to
`output`.
"""

PIPELINE_FILE = """\
## A pipeline's file

It is a `wick.PipelineProto` in protobuf text. A step's `PassOptions` hold those of its
pass under that name, as in `options { [wick.dce] { keep_unused_weights: true } }`.
"""

Descriptor = Any  # A message of descriptor.proto.
Place = tuple[int, ...]  # The field numbers and indices that lead to a declaration.
Field = descriptor_pb2.FieldDescriptorProto
Message = descriptor_pb2.DescriptorProto


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def read_passes() -> dict[str, dict[str, str]]:
    """The summaries by name, under each heading of `wick passes`."""
    sections = {}
    for section in output_of("wick", "passes").split("\n\n"):
        heading, _, entries = section.partition(":\n")
        sections[heading] = dict(re.findall(r"^  (\w+) +(.+)$", entries, re.M))
    return sections


def read_analyses() -> dict[str, str]:
    listed = output_of("wick", "analyze", "--help").partition("ANALYSES:")[2]
    summaries = dict(re.findall(r"^(\w+) (.+)\nOptions:", listed, re.M))
    summaries["diff"] = output_of("wick", "diff", "--help").splitlines()[0] + "."
    return dict(sorted(summaries.items()))


def table(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


class Schema:
    """One .proto file, as Markdown."""

    def __init__(self, file: Descriptor) -> None:
        self.file = file
        self.comments = {
            tuple(place.path): place.leading_comments + place.trailing_comments
            for place in file.source_code_info.location
        }

    def comment(self, place: Place) -> str:
        text = " ".join(self.comments.get(place, "").split())
        # Outside backquotes, a star would start emphasis.
        return re.sub(r"`[^`]*`|\*", lambda m: r"\*" if m[0] == "*" else m[0], text)

    def describe(self, name: str) -> Iterator[str]:
        """A message's tables, and those of the types inside it."""
        index = [message.name for message in self.file.message_type].index(name)
        place = (self.file.MESSAGE_TYPE_FIELD_NUMBER, index)
        return self.message(self.file.message_type[index], place, "")

    def message(self, message: Descriptor, place: Place, title: str) -> Iterator[str]:
        if caption := f"{title} {self.comment(place)}".strip():
            yield caption + "\n"
        rows = [
            self.field(message, field, (*place, Message.FIELD_FIELD_NUMBER, index))
            for index, field in enumerate(message.field)
        ]
        yield table(["Option", "Type", "Default", "Meaning"], rows)
        for index, inner in enumerate(message.nested_type):
            if not inner.options.map_entry:
                inside = (*place, Message.NESTED_TYPE_FIELD_NUMBER, index)
                yield from self.message(inner, inside, f"**`{inner.name}`.**")
        for index, enum in enumerate(message.enum_type):
            yield from self.enum(enum, (*place, Message.ENUM_TYPE_FIELD_NUMBER, index))

    def enum(self, enum: Descriptor, place: Place) -> Iterator[str]:
        yield f"**`{enum.name}`.** {self.comment(place)}".strip() + "\n"
        rows = [
            [f"`{value.name}`", self.comment((*place, enum.VALUE_FIELD_NUMBER, index))]
            for index, value in enumerate(enum.value)
        ]
        yield table(["Value", "Meaning"], rows)

    def field(self, message: Descriptor, field: Descriptor, place: Place) -> list[str]:
        meaning = self.comment(place)
        if field.HasField("oneof_index"):
            rivals = ", ".join(
                f"`{other.name}`"
                for other in message.field
                if other.HasField("oneof_index")
                and other.oneof_index == field.oneof_index
                and other.name != field.name
            )
            meaning = f"{meaning} Excludes {rivals}.".strip()
        default = f"`{field.default_value}`" if field.HasField("default_value") else ""
        return [f"`{field.name}`", type_of(message, field), default, meaning]


def type_of(message: Descriptor, field: Descriptor) -> str:
    name = field.type_name.rpartition(".")[2]
    for inner in message.nested_type:
        if inner.name == name and inner.options.map_entry:
            key, value = (type_of(inner, part) for part in inner.field)
            return f"map from {key} to {value}"
    scalar: str = Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    item = f"`{name}`" if name else scalar
    return f"list of {item}" if field.label == Field.LABEL_REPEATED else item


def read_schemas() -> dict[str, Schema]:
    """By the stem of each file, which is the name of its pass."""
    files = [str(path.relative_to(ROOT)) for path in ROOT.glob("passes/**/*.proto")]
    with tempfile.NamedTemporaryFile() as out:
        flags = ["-I.", "--include_source_info", f"--descriptor_set_out={out.name}"]
        output_of("protoc", *flags, *files)
        parsed = descriptor_pb2.FileDescriptorSet.FromString(out.read())
    return {pathlib.Path(file.name).stem: Schema(file) for file in parsed.file}


def describe_pipeline(name: str, summary: str) -> Iterator[str]:
    yield f"### `{name}`\n\n{summary}\n"
    lines = (ROOT / f"passes/pipelines/{name}.txtpb").read_text().splitlines(True)
    # The summary and the name of the schema come first.
    if steps := "".join(lines[2:]):
        yield f"```text\n{steps}```\n"


def describe_passes(
    summaries: dict[str, str], schemas: dict[str, Schema]
) -> Iterator[str]:
    """Takes the schemas that it uses out of `schemas`."""
    rows = [
        [f"[`{name}`](#{name})" if name in schemas else f"`{name}`", summary]
        for name, summary in summaries.items()
    ]
    yield table(["Name", "What it does"], rows)
    for name in filter(schemas.__contains__, summaries):
        yield f"### `{name}`\n"
        yield from schemas.pop(name).describe(name.title().replace("_", "") + "Options")


def write_page() -> str:
    passes, analyses, schemas = read_passes(), read_analyses(), read_schemas()
    graph_passes = {}
    for name, summary in passes["Graph passes"].items():
        if name in analyses:
            analyses[name] += " It is a pass too."
        else:
            graph_passes[name] = summary
    parts = [INTRODUCTION, "## Graph passes\n", *describe_passes(graph_passes, schemas)]
    parts += ["## Analyses\n", ANALYSES, *describe_passes(analyses, schemas)]
    parts += ["## Source passes\n", *describe_passes(passes["Source passes"], schemas)]
    parts.append("## Pipelines\n")
    for name, summary in passes["Pipelines"].items():
        parts += describe_pipeline(name, summary)
    parts += [PIPELINE_FILE, *schemas.pop("pipeline").describe("PipelineProto")]
    if schemas:
        sys.exit(f"error: the command has no pass for {', '.join(schemas)}.proto")
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if it is stale")
    check = parser.parse_args().check
    page = write_page()
    if not check:
        PAGE.write_text(page)
    elif (old := PAGE.read_text()) != page:
        changes = difflib.unified_diff(old.splitlines(True), page.splitlines(True), n=0)
        sys.exit(f"{''.join(changes)}\ndocs/reference.md is stale; run `{COMMAND}`")


if __name__ == "__main__":
    main()
