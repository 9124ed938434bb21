"""Run inside an image build: put this copy of modeltests on the path.

pip is not used for it, because runs mount their own copy over this folder, and an image needs fewer dependencies.
"""

import compileall
import subprocess
import sys
import sysconfig
from pathlib import Path

if __name__ == "__main__":
    source = Path(__file__).parents[2]
    Path(sysconfig.get_path("purelib"), "modeltests.pth").write_text(f"{source}\n")
    command = Path(sysconfig.get_path("scripts"), "modeltests")
    command.write_text(f"#!{sys.executable}\nimport modeltests.__main__\n")
    command.chmod(0o755)
    compileall.compile_dir(source, quiet=1)  # the container's user cannot write here
    subprocess.run(["chmod", "-R", "a+rX", source, source.with_name("image.json")], check=True)
