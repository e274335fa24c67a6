#!/usr/bin/env bash
# Installs gmtctr as a user would, and runs the main job from another folder.
#
#   scripts/check_install.sh wheel   a built wheel, in a new environment
#   scripts/check_install.sh git     the last commit, by git+file://, in a new environment
#   scripts/check_install.sh quick   a built wheel, which borrows its libraries from $PYTHON
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd) mode=${1:?Give wheel, git or quick.} python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export GMTCTR_CACHE=${GMTCTR_CACHE:-$work/cache}

"$python" -m venv --without-pip env
pip=("$python" -m pip --quiet --disable-pip-version-check)
if [[ $mode == git ]]; then
  source="git+file://$root@$(git -C "$root" rev-parse HEAD)"
else
  # From a copy, as setuptools would pack whatever an earlier build left in build/.
  mkdir tree && cp -r "$root"/{pyproject.toml,README.md,LICENSE,gmtctr,conf,graphs} tree
  "${pip[@]}" wheel --no-deps --wheel-dir dist ./tree
  source=$(echo dist/*.whl)
fi
site='import sysconfig; print(sysconfig.get_path("purelib"))'
installed=$(env/bin/python -c "$site")
if [[ $mode == quick ]]; then
  "${pip[@]}" --python env install --no-deps "$source"
  "$python" -c "$site" >"$installed/borrowed.pth"
else
  "${pip[@]}" --python env install --constraint "$root/constraints.txt" "$source"
fi

# Every file is shipped: code, configs, templates and py.typed.
diff -rq -x __pycache__ -x conf -x graphs "$root/gmtctr" "$installed/gmtctr"
for group in conf graphs; do diff -rq -x __pycache__ "$root/$group" "$installed/gmtctr/$group"; done

# The quick check leaves the graph out, whose kernels take a minute to compile.
models=$([[ $mode == quick ]] && echo deepfm,lr || echo gmt,deepfm)
env/bin/gmtctr train -m "model=$models" graph=paper data.simulate.rows=2000 trainer.max_steps=5 out=sweep
printf 'user_id,video_id,surface\nsomeone,something,feed\n' >rows.csv
env/bin/gmtctr predict "run=$(echo "sweep/${models%,*}"*)" input=rows.csv output=scores.csv
test -s sweep/report.html
echo "The $mode install works."
