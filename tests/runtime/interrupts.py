"""An interrupt at a chosen moment, so that a test can try every one."""

import inspect
import sys


def interrupted(action, moment, packages=("labgraph.runtime", "labgraph.nn")):
    """Run an action, and raise at the call or return of that number in these packages. False if it ended."""

    def count_down(frame, event, _):
        nonlocal moment
        # Python drops an error in a generator that it is closing.
        is_ours = frame.f_globals.get("__name__", "").startswith(packages)
        if event in ("call", "c_return") and is_ours and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            moment -= 1
            if moment == -1:
                raise KeyboardInterrupt

    sys.setprofile(count_down)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
