# Sets the variables by which programs find this emulated CANN. Source it under `ascendbench emulate`, which describes
# the machine. A shell other than bash does not tell a sourced file its own path, and there ASCEND_HOME_PATH is kept.
if [ -n "${BASH_SOURCE:-}" ]; then
    ASCEND_HOME_PATH=$(cd "$(dirname "$BASH_SOURCE")" && pwd)
fi
export ASCEND_HOME_PATH
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export PATH="$ASCEND_HOME_PATH/bin:$PATH"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PYTHONPATH="$ASCEND_HOME_PATH/python/site-packages${PYTHONPATH:+:$PYTHONPATH}"
