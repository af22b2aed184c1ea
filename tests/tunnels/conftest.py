import pytest

pytest.register_assert_rewrite("tunnel_support")
