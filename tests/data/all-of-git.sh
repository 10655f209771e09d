#!/bin/sh
# Uses the parts of git that need refs of their own. It leaves four new files on the branch that it began on.
set -e
own=$(git branch --show-current)
add() { echo "$1" >"$1" && git add "$1" && git commit -qm "$1"; }

echo stashed >stashed && git stash -qu && test ! -e stashed && git stash pop -q && add stashed
git checkout -qb side main && add upstream
git checkout -qb other main && add picked
git checkout -q "$own" && add rebased
git rebase -q side
git cherry-pick other
git branch -qD other
git tag -a -m Tagged v1
git bisect start HEAD main
git bisect run test ! -e rebased
git bisect reset
test "$(git status --short --branch)" = "## $own"
test "$(git describe)" = v1
echo "git works: $(git rev-list --count main..HEAD) commits"
