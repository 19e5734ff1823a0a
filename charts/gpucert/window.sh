# window.sh PAUSE ARGUMENT...: one window after another. A verdict is no reason to stop, and bad usage is.
pause=$1
shift
trap 'kill "$child" 2>/dev/null; wait "$child"; exit 0' TERM INT
while :; do
    gpucert run "$@" &
    child=$!
    wait "$child"
    [ "$?" != 4 ] || exit 4
    sleep "$pause" &
    child=$!
    wait "$child"
done
