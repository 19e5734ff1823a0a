#!/bin/sh
# Stands in for `df -Pk /`, so that a pod sees the modelled node's disk of 1 TiB and not this machine's.
size=1073741824
free=$((SIMULATED_DISK_FREE_GIB * 1048576))
echo 'Filesystem     1024-blocks      Used Available Capacity Mounted on'
echo "overlay         $size $((size - free)) $free      $((100 - 100 * free / size))% /"
