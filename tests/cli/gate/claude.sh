# shellcheck shell=sh
# A stand-in for Claude Code, which reaches the gate as that does. A test's own lines follow.
# It reports on standard error, since a sandbox keeps it from the test's folder.
for argument; do
    case $argument in
    '{'*) HOOK=$(printf %s "$argument" | sed 's/.*"PermissionRequest":[^"]*"hooks":[^"]*"type":"command","command":"\([^"]*\)".*/\1/') ;;
    --resume) echo "resumed" >&2 ;;
    esac
done
cat >/dev/null
echo '{"type":"system","subtype":"init","session_id":"conversation"}'

# tool NAME INPUT: succeeds if the call may go ahead.
tool() {
    answer=$(printf '{"hook_event_name":"PreToolUse","tool_name":"%s","tool_input":%s,"cwd":"%s"}' "$1" "$2" "$PWD" |
        CLAUDE_PROJECT_DIR=$PWD "$CLAUDE_CODE_SHELL_PREFIX" "$HOOK")
    echo "$1: $answer" >&2
    case $answer in *'"allow"'*) ;; *) return 1 ;; esac
}

# write PATH TEXT
write() {
    tool Write "{\"file_path\":\"$1\",\"content\":\"$2\"}" && echo "$2" >"$1"
}

# run COMMAND, which holds no single quote.
run() {
    "$CLAUDE_CODE_SHELL_PREFIX" "true && eval '$1' < /dev/null && pwd -P >| /tmp/cwd" >&2 </dev/null
}

say() {
    printf '{"type":"result","subtype":"success","is_error":false,"session_id":"conversation","result":"%s"}\n' "$1"
}

promise() {
    say '<promise>TASK_COMPLETE</promise>'
}
