import signal

import pytest

from lab10.runtime import held_interrupt


def test_ctrl_c_waits_for_a_safe_moment_and_is_never_lost(ctrl_c):
    reached = []
    with pytest.raises(KeyboardInterrupt), held_interrupt():
        signal.raise_signal(signal.SIGINT)
        reached.append("the end")
    assert reached == ["the end"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
