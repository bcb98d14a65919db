"""Finds the programs that the tests need, and installs them where it can."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness import chromium

ROOT = Path(__file__).parents[2]


def nginx():
    return shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def from_debian(package):
    if shutil.which("apt-get") and os.geteuid() == 0:
        apt = f"apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy {package}"
        subprocess.run(["sh", "-c", f"{apt} >/dev/null"], check=False)


def main():
    with sync_playwright() as playwright:
        if not chromium.find(playwright):
            from_debian("chromium")
        if not chromium.find(playwright):
            install = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
            subprocess.run(install, check=False)
        if not chromium.find(playwright):
            sys.exit(
                "The tests need Chromium. Install it (`sudo apt-get install chromium`, "
                "`brew install --cask google-chrome`), or set CHROMIUM to its path."
            )
    if not nginx():
        from_debian("nginx-light")
    if not nginx() and os.environ.get("CI"):  # elsewhere its tests are skipped
        sys.exit("The tests need nginx. Install it.")
    install_checkers()


def install_checkers():
    if not shutil.which("npm"):
        from_debian("npm")
    if not (npm := shutil.which("npm")):
        sys.exit(
            "The tests need Node 18 or later (`sudo apt-get install npm`, `brew install node`)."
        )
    installed, lock = ROOT / "node_modules/.package-lock.json", ROOT / "package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
