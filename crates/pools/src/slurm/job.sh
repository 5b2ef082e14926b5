# shellcheck shell=sh disable=SC2154
# The job of one of allot's agents. The lines above set $log, $seconds, $token and the command.

if [ -f "$log" ] && [ -w "$log" ]; then
    exec >>"$log" 2>&1
fi

# Slurm sets this since 23.02. Older versions have to be asked.
end=${SLURM_JOB_END_TIME:-}
began=$(date +%s)
for pause in 0 1 2; do
    [ -z "$end" ] || break
    sleep $pause
    end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)
done

case $end in
NONE) ;;
'' | *[!0-9]*)
    if [ -z "$seconds" ]; then
        echo "squeue does not say when this job ends: set the pool's time" >&2
        exit 1
    fi
    set -- "$@" "--ends-at=$((began + seconds))"
    ;;
*) set -- "$@" "--ends-at=$end" ;;
esac

exec "$@" --token-file=- <<END
$token
END
