. "$SCRIPTS/lib.sh"

record list list_devices
finish
