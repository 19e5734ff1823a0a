#!/bin/sh
# Stands in for `stat -c %g DEVICE`, since only root could give a file to the modelled group.
[ "$1 $2" = '-c %g' ] && [ -e "$3" ] && echo "$SIMULATED_DEVICE_GROUP"
