# shellcheck shell=bash
# To be sourced: makes a real mpirun usable, and installs Open MPI if there is none.
if ! command -v mpirun >/dev/null; then
  tools=${XDG_CACHE_HOME:-$HOME/.cache}/gpuhost/openmpi
  [[ -x $tools/bin/mpirun ]] ||
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$tools" openmpi
  PATH=$PATH:$tools/bin
fi
# Open MPI otherwise refuses a container's root, and more ranks than cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
