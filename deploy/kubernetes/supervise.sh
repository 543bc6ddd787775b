#!/bin/sh
# Usage: supervise.sh [--idle-on-status-2] COMMAND [ARGUMENT...]
#
# Restarts COMMAND after exit status 1, logs each failure, and forwards SIGTERM and SIGINT as SIGTERM.
# The kubelet's restart back-off grows to 5 minutes and peers wait only 2 for each other, so they might never connect.
#
# --idle-on-status-2: after status 2, wait for a signal instead of exiting. Docker's restart policies that apply
# after a reboot also restart a container after every exit status.

restart_delay_seconds=5
# The kubelet resets its back-off after 10 minutes. From this container age on, status 1 ends the container,
# so that its restart count records the failure.
backoff_reset_seconds=660

idle_on_status_2=
if [ "$1" = --idle-on-status-2 ]; then
    idle_on_status_2=1
    shift
fi

# Logs the command's exit status and the action $1 to standard error, in the format that RUNOUT_LOG selects.
log_exit() {
    timestamp=$(date -u +%Y-%m-%dT%H:%M:%SZ)
    if [ "${RUNOUT_LOG:-}" = json ]; then
        printf '{"timestamp":"%s","level":"ERROR","target":"supervise","message":"%s","status":%d,"restart_count":%d}\n' \
            "$timestamp" "$1" "$status" "$restart_count"
    else
        printf '%s ERROR supervise: %s status=%d restart_count=%d\n' "$timestamp" "$1" "$status" "$restart_count"
    fi >&2
}

# Runs the arguments as a child process, and returns its exit status.
run_child() {
    "$@" &
    child_pid=$!
    # The signal may have arrived before child_pid was set.
    [ -z "$stopping" ] || kill -TERM "$child_pid" 2>/dev/null
    # A trapped signal interrupts wait while the child is still committing.
    while :; do
        interrupted=
        wait "$child_pid" 2>/dev/null
        child_status=$?
        if [ -z "$interrupted" ] || [ "$child_status" -le 128 ]; then break; fi
    done
    child_pid=
    return "$child_status"
}

stopping=
child_pid=
trap 'stopping=1; interrupted=1; [ -z "$child_pid" ] || kill -TERM "$child_pid" 2>/dev/null' TERM INT

start_time=$(date +%s)
restart_count=0
while :; do
    run_child "$@"
    status=$?
    if [ -n "$stopping" ] || [ "$status" -eq 0 ]; then
        break
    elif [ "$status" -eq 2 ] && [ -n "$idle_on_status_2" ]; then
        log_exit "permanent error; idle until the container is restarted"
        run_child sleep infinity
        break
    elif [ "$status" -ne 1 ] || [ $(($(date +%s) - start_time)) -ge "$backoff_reset_seconds" ]; then
        log_exit "process failed; ending the container"
        break
    fi
    restart_count=$((restart_count + 1))
    log_exit "transient error; restarting in $restart_delay_seconds s"
    run_child sleep "$restart_delay_seconds"
    [ -z "$stopping" ] || break
done
exit "$status"
