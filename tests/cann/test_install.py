import pytest
from product import command, write

from ascendbench.cann import Cann, find_install
from ascendbench.errors import StackError


def test_8x_layout(tmp_path):
    toolkit = tmp_path / "usr/local/Ascend/ascend-toolkit"
    write(toolkit / "latest/lib64/libascendcl.so", "")
    write(toolkit / "latest/runtime/version.info", "Version=7.7.0.1.238\n")
    write(toolkit / "latest/aarch64-linux/ascend_toolkit_install.info", "package_name=toolkit\r\nversion=8.1.RC1\r\n")
    write(toolkit / "set_env.sh", "")
    install = find_install({}, tmp_path)
    assert (install.version, install.set_env) == ("8.1.RC1", toolkit / "set_env.sh")
    assert install.library_paths("acl_mdl") == [toolkit / "latest/lib64/libascendcl.so"]


def test_9x_layout_in_a_home_folder(tmp_path):
    home = tmp_path / "me/Ascend/cann"
    for name in ("lib64/libacl_rt.so", "lib64/libascendcl.so", "set_env.sh"):
        write(home / name, "")
    write(home / "share/info/runtime/version.info", "Version=9.1.0\n")
    install = find_install({"HOME": str(tmp_path / "me")}, tmp_path)
    assert (install.version, install.set_env) == ("9.1.0", home / "set_env.sh")
    assert [path.name for path in install.library_paths("acl_rt")] == ["libacl_rt.so", "libascendcl.so"]


def test_stubs_are_not_an_install(tmp_path):
    for folder in ("devlib", "lib64/stub"):
        write(tmp_path / "usr/local/Ascend/cann" / folder / "libascendcl.so", "")
    with pytest.raises(StackError, match="No CANN install"):
        find_install({}, tmp_path)


def test_a_named_install_is_never_swapped_for_another(tmp_path):
    write(tmp_path / "usr/local/Ascend/cann/lib64/libacl_rt.so", "")
    with pytest.raises(StackError, match="ASCEND_HOME_PATH is /gone"):
        find_install({"ASCEND_HOME_PATH": "/gone"}, tmp_path)


def test_a_library_that_does_not_load_names_the_script_to_source(tmp_path):
    write(tmp_path / "lib64/libascendcl.so", "not a library")
    cann = Cann(find_install({"ASCEND_HOME_PATH": str(tmp_path)}))  # loads nothing yet
    with pytest.raises(StackError, match=rf"libascendcl.so does not load.*source {tmp_path}/set_env.sh"):
        cann.aclInit(None)


def test_an_old_library_lacks_functions_one_at_a_time(tmp_path):
    source = write(tmp_path / "lib64/old.c", "int aclrtSetDevice(int id) { return id ? 107001 : 0; }")
    assert command("cc", "-shared", "-o", tmp_path / "lib64/libascendcl.so", source).returncode == 0
    cann = Cann(find_install({"ASCEND_HOME_PATH": str(tmp_path)}))
    assert cann.aclrtSetDevice(0) is None
    assert not cann.emulated
    with pytest.raises(RuntimeError, match=r"^aclrtSetDevice failed with 107001 \(ACL_ERROR_RT_INVALID_DEVICEID\)$"):
        cann.aclrtSetDevice(1)
    with pytest.raises(StackError, match=r"aclrtIpcMemClose is missing.*needs a newer CANN"):
        cann.aclrtIpcMemClose(b"key")
    with pytest.raises(AttributeError):
        cann.aclrtNoSuchCall()
