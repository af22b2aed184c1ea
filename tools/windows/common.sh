# Shared by the scripts in this folder. $python is a Linux Python that has the dev dependencies.
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$root/.venv-windows
python=${TICKWIRE_PYTHON:-$root/.venv/bin/python}

export WINEPREFIX=$work/prefix WINEARCH=win64 WINEDEBUG=-all
export WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe='
export WINEPATH="Z:$work/python/Library/bin"
unset PYTHONDONTWRITEBYTECODE PYTHONPATH DISPLAY

# Copies the files that git does not ignore into a folder, and keeps the bytecode that is there.
copy_project() {
    mkdir -p "$1"
    find "$1" -type f ! -name '*.pyc' -delete
    git -C "$root" ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --null --ignore-failed-read -cT - | tar -C "$1" -x
}
