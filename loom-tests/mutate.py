#!/usr/bin/env python3
"""Shows that the loom models can fail.

In a scratch copy, weakens each non-relaxed ordering and removes each fence, one at a time, and
prints which model catches it. Exits with 1 if a change survives.

    python3 loom-tests/mutate.py [WORD..]    # only where the path or the function contains a word
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, NamedTuple, Optional

ROOT = Path(__file__).resolve().parent.parent
WEAKER = {"Acquire": ["Relaxed"], "Release": ["Relaxed"], "AcqRel": ["Acquire", "Release"]}
FENCE = re.compile(r"\bfence\(SeqCst\);|self\.barrier\.light\(\);|Barrier::heavy\(.*\)(?=;)")
ORDERING = re.compile(r"\b(Acquire|Release|AcqRel)\b")
# Comments and imports name orderings too.
NOT_CODE = re.compile(r"//[^\n]*|^\s*(pub\(crate\) )?use [^;]*;", re.MULTILINE)


class Mutant(NamedTuple):
    path: Path
    line: int
    function: str
    change: str
    source: str


def mutants(path: Path) -> Iterator[Mutant]:
    source = path.read_text()
    code = NOT_CODE.sub(lambda match: " " * len(match[0]), source)
    # A heavy fence says whether it was made.
    edits = [(match, "" if match[0].endswith(";") else "true", f"no {match[0]}") for match in FENCE.finditer(code)]
    for match in ORDERING.finditer(code):
        edits += [(match, f"crate::sync::{to}", f"{match[0]} to {to}") for to in WEAKER[match[0]]]
    for match, replacement, change in sorted(edits, key=lambda edit: edit[0].start()):
        before, after = source[: match.start()], source[match.end() :]
        function = re.findall(r"\bfn (\w+)", code[: match.start()])[-1]
        yield Mutant(path, before.count("\n") + 1, function, change, before + replacement + after)


def build(copy: Path) -> str:
    command = ["cargo", "test", "--lib", "--no-run", "--quiet", "--message-format=json"]
    built = subprocess.run(command, cwd=copy / "loom-tests", capture_output=True, text=True)
    if built.returncode != 0:
        sys.exit(f"the build failed:\n{built.stdout[-3000:]}{built.stderr}")
    messages = map(json.loads, built.stdout.splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def passes(binary: str, model: str) -> bool:
    """Each model gets a process, because a failing one can abort."""
    environment = {**os.environ, "RUST_BACKTRACE": "0"}
    return subprocess.run([binary, "--exact", model], capture_output=True, env=environment).returncode == 0


def quickest_first(binary: str) -> list[str]:
    def seconds(model: str) -> float:
        start = time.monotonic()
        if not passes(binary, model):
            sys.exit(f"{model} fails with nothing changed")
        return time.monotonic() - start

    listing = subprocess.run([binary, "--list"], capture_output=True, text=True, check=True)
    models = re.findall(r"^(?!users::)(\S+): test$", listing.stdout, re.MULTILINE)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return [model for _, model in sorted(zip(threads.map(seconds, models), models))]


def first_to_fail(binary: str, models: list[str]) -> Optional[str]:
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = zip(models, threads.map(lambda model: passes(binary, model), models))
        failed = next((model for model, passed in results if not passed), None)
        threads.shutdown(cancel_futures=True)
    return failed


def main() -> int:
    survivors = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "magpool"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("target", ".git"))
        models = quickest_first(build(copy))
        # `model` holds the stand-ins, and `real` the system calls that loom does not run.
        paths = [path for path in sorted((copy / "src").rglob("*.rs")) if not {"model", "real", "tests.rs"} & set(path.relative_to(copy).parts)]
        print("| Place | Change | Caught by |\n|---|---|---|")
        for path in paths:
            name = path.relative_to(copy / "src").as_posix()
            original = path.read_text()
            for mutant in list(mutants(path)):
                if sys.argv[1:] and not any(word in f"{name} {mutant.function}" for word in sys.argv[1:]):
                    continue
                path.write_text(mutant.source)
                verdict = first_to_fail(build(copy), models)
                survivors += verdict is None
                print(f"| {name}:{mutant.line} {mutant.function} | {mutant.change} | {verdict or 'none'} |", flush=True)
            if path.read_text() != original:
                path.write_text(original)
    return int(survivors > 0)


if __name__ == "__main__":
    sys.exit(main())
