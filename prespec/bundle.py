"""One archive for an auditor."""

import io
import shlex
import zipfile
from pathlib import Path, PurePosixPath

from prespec.files import write_together
from prespec.lock.chain import lock_path
from prespec.output import own_files
from prespec.version import VERSION
from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Plan
from prespec_runtime.context import Context
from prespec_runtime.tables.partitions import is_partitioned
from prespec_runtime.tables.shelf import used_tables
from prespec_runtime.tables.typed import Held


def write_bundle(
    plan: Plan, spec: Path, content: bytes, output: Path, archive: Path, data: Context | None
) -> list[str]:
    """Gives the names in the archive. Without `data`, they stay out."""
    if archive.exists():
        raise refusal(
            Code.FILE, f"`{archive.name}` already exists", "Give another name with `--out`.", place=str(archive)
        )
    members = {path.name: path for path in (spec, lock_path(spec)) if path is spec or path.exists()}
    members |= {f"report/{name}": output / name for name in own_files(output)}
    command = ["prespec", "verify", f"./{spec.name}", "report"]
    if data is not None:
        for file in plan.matrices:
            if not _is_inside(file):
                message = f"`{file}` is outside the spec's folder, where an archive cannot put it"
                raise refusal(Code.FILE, message, "Bundle without the data, and send them apart.", place=str(spec))
            members[str(PurePosixPath(file))] = spec.parent / file
        for number, call in enumerate(used_tables(plan), 1):
            path, name = data.source(call), str(PurePosixPath(call.path))
            if isinstance(path, Held):
                message = f"the data for `{call.name}` are a frame, and an archive holds files"
                raise refusal(Code.FILE, message, "Save the frame, and give its path in `data`.", place=str(spec))
            if is_partitioned(path):
                message = f"the data for `{call.name}` are a folder or a pattern, which an archive does not take"
                raise refusal(Code.FILE, message, "Bundle without the data, and send them apart.", place=str(spec))
            if not _is_inside(call.path) or members.get(name, path) != path or name == "VERIFY.txt":
                name = f"data-{number}/{path.name}"
                command += ["--data", f"{call.name}={name}"]
            members[name] = path
    needs = "get the study's data files from its authors, " * (data is None)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as out:
        out.writestr(
            "VERIFY.txt", f"Unpack this archive, {needs}and run with prespec {VERSION}:\n\n{shlex.join(command)}\n"
        )
        for name, path in members.items():
            if path is spec:
                out.writestr(name, content)
            else:
                out.write(path, name)
    write_together(archive.parent, {archive.name: buffer.getvalue()})
    return list(members)


def _is_inside(file: str) -> bool:
    return not (file.startswith("/") or ".." in PurePosixPath(file).parts or "\\" in file or ":" in file)
