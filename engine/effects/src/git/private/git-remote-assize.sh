#!/bin/sh
# The remote helper through which a private git directory pushes: see gitremote-helpers(7). It refuses
# the target branch, and hands any other push to the user's repository, with its settings.
set -u
url=$2 repository=$(git config assize.repository) target=$(git config assize.target)
objects=$(git rev-parse --path-format=absolute --git-path objects)

theirs() {
    GIT_DIR=$repository GIT_ALTERNATE_OBJECT_DIRECTORIES=$objects git "$@" </dev/null
}

# Git LFS objects that the agent has added go first. The longer prefix keeps that address from us.
upload() {
    [ -z "$1" ] || [ -z "$(ls "$objects/../lfs/objects" 2>/dev/null)" ] ||
        git -c "url.$url/.pushInsteadOf=$url/" lfs push "$url/" "$1" </dev/null
}

# push [+]SOURCE:DESTINATION OPTION...
push() {
    from=${1%%:*} to=${1#*:}
    shift
    case $from in +*) from=${from#+} && set -- --force "$@" ;; esac
    [ -z "$from" ] || from=$(git rev-parse --verify --end-of-options "$from") || exit
    if [ "$to" = "refs/heads/$target" ]; then
        echo "error $to only Assize lands work on $target; commit it, and stop there"
    elif upload "$from" >&2 && theirs push --quiet --no-verify --no-follow-tags --recurse-submodules=no "$@" -- "$url" "$from:$to" >&2; then
        echo "ok $to"
    else
        echo "error $to see above"
    fi
}

set --
is_pushing=
while read -r command name value; do
    case $command:$name in
    capabilities:) printf 'push\noption\n\n' ;;
    list:*)
        refs=$(theirs ls-remote --refs -- "$url") || exit
        [ -z "$refs" ] || printf '%s\n' "$refs" | while read -r id ref; do echo "$id $ref"; done
        echo
        ;;
    option:dry-run) set -- "$@" --dry-run && echo ok ;;
    option:cas) set -- "$@" "--force-with-lease=$value" && echo ok ;;
    option:push-option) set -- "$@" "--push-option=$value" && echo ok ;;
    option:*) echo unsupported ;;
    push:*) is_pushing=1 && push "$name" "$@" ;;
    *) [ -n "$is_pushing" ] && is_pushing= && echo || exit 0 ;;
    esac
done
