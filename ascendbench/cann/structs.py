"""C structs and constants that calls take, under the headers' names."""

from ctypes import Structure, c_char, c_int32, c_uint8, c_uint32, c_uint64

ACL_EVENT_SYNC = 1
ACL_PKG_NAME_CANN = 0
ACL_PKG_NAME_DRIVER = 7
ACL_ERROR_REPEAT_INITIALIZE = 100002
ACL_ERROR_RT_NO_DEVICE = 207004
DCMI_ERR_CODE_NOT_SUPPORT = -8255


class aclCANNPackageVersion(Structure):
    _fields_ = (
        ("version", c_char * 128),
        ("majorVersion", c_char * 64),
        ("minorVersion", c_char * 64),
        ("releaseVersion", c_char * 64),
        ("patchVersion", c_char * 64),
        ("reserved", c_char * 128),
    )


class dcmi_pcie_info_all(Structure):
    _fields_ = (
        ("venderid", c_uint32),
        ("subvenderid", c_uint32),
        ("deviceid", c_uint32),
        ("subdeviceid", c_uint32),
        ("domain", c_int32),
        ("bdf_busid", c_uint32),
        ("bdf_deviceid", c_uint32),
        ("bdf_funcid", c_uint32),
        ("reserve", c_uint8 * 32),
    )


class dcmi_elabel_info(Structure):
    _fields_ = (
        ("product_name", c_char * 256),
        ("model", c_char * 256),
        ("manufacturer", c_char * 256),
        ("manufacturer_date", c_char * 256),
        ("serial_number", c_char * 256),
    )


class dcmi_proc_mem_info(Structure):
    _fields_ = (("proc_id", c_int32), ("proc_mem_usage", c_uint64))
