// Rust's tempfile crate, with which safetensors saves, creates a file through libc and then renames
// it with a bare system call. A seccomp filter hands such calls (rename, link, unlink) to the
// keeper, which carries them out in the overlay.
#pragma once

namespace tpuready::sandbox {

// Installs the filter in this process, which must have no_new_privs. Returns the descriptor on
// which its calls and its descendants' arrive, or -errno.
int divert_raw_calls();

// Carries out the call that is waiting on `listener`.
void serve_raw_call(int listener);

}  // namespace tpuready::sandbox
