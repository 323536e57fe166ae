"""Runs the harness on a folder, and holds the verdicts against must_pass.txt.

Usage: check.py FOLDER PIPELINE
"""

import json
import pathlib
import subprocess
import sys
import tempfile

HERE = pathlib.Path(__file__).parent


def run_harness(folder, pipeline):
    with tempfile.NamedTemporaryFile() as results:
        command = [sys.executable, HERE / "run.py", "--json", results.name]
        if pipeline != "none":
            command += ["--pipeline", pipeline]
        # Its exit status asks that all cases pass, which is not the test here.
        subprocess.run([*command, HERE / folder], check=False)
        return {row["case"]: row["verdict"] for row in json.load(results)}


def main(folder, pipeline):
    lines = (HERE / "must_pass.txt").read_text().splitlines()
    prefix = f"{folder}/"
    required = {line.removeprefix(prefix) for line in lines if line.startswith(prefix)}
    verdicts = run_harness(folder, pipeline)
    faults = [f"{case} is missing" for case in required - verdicts.keys()]
    for case, verdict in verdicts.items():
        if verdict == "pass" and case not in required:
            faults.append(f"{case} passes now: add it to must_pass.txt")
        elif verdict != ("pass" if case in required else "refused"):
            faults.append(f"{case}: {verdict}")
    print("\n".join(faults))
    return 1 if faults or not verdicts else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
