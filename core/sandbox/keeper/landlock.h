#pragma once

namespace tpuready::sandbox {

// Lets this process and its descendants write only to scratch, the pass-through folders and their
// standard streams, and signal only each other. Needs no_new_privs. False if the kernel cannot.
bool enforce_landlock();

}  // namespace tpuready::sandbox
