// The calls that remove, move and link names. They take the arguments of the system calls of the
// same job, and return 0 or -errno.
#pragma once

namespace tpuready::sandbox {

int unlink_name(int directory, const char* name, int flags);

int rename_name(int from_directory, const char* from, int to_directory, const char* to,
                unsigned flags);

int link_name(int from_directory, const char* from, int to_directory, const char* to, int flags);

}  // namespace tpuready::sandbox
