"""Runs the cases through to_fx and to_exported. All must pass, but for REFUSED."""

import json
import pathlib
import subprocess
import sys
import tempfile

HERE = pathlib.Path(__file__).parent
TOOLS = ("wick-fx", "wick-exported")

# Their results change structure from call to call.
REFUSED = {
    ("wick-exported", "branch/match_or_none"),
    ("wick-exported", "task/detection_postprocess"),
}


def main():
    with tempfile.NamedTemporaryFile() as results:
        options = ["--tool", ",".join(TOOLS), "--json", results.name]
        command = [sys.executable, HERE / "run.py", *options, HERE / "cases"]
        subprocess.run(command, check=False)
        verdicts = {(r["tool"], r["case"]): r["verdict"] for r in json.load(results)}
    faults = [f"{key} is missing" for key in REFUSED - verdicts.keys()]
    for key, verdict in verdicts.items():
        expected = "refused" if key in REFUSED else "pass"
        if verdict != expected:
            faults.append(f"{key}: {verdict}, and not {expected}")
    print("\n".join(faults))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
