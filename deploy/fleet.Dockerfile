# Adds the fleet file to the runout image, because a ConfigMap holds at most 1 MiB.
# From the repository's root: docker build -f deploy/fleet.Dockerfile -t runout-fleet deploy

ARG RUNOUT_IMAGE=runout:0.1.0
FROM ${RUNOUT_IMAGE}
COPY --chmod=644 fleet.toml /etc/runout/fleet.toml
# An invalid fleet file fails the build.
RUN runout check /etc/runout/fleet.toml >/dev/null
