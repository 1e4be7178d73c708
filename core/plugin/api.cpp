#include "plugin/api.h"

#include <array>
#include <cstring>

namespace tpuready::plugin {
namespace {

constexpr std::size_t kFirstSlot = offsetof(PJRT_Api, PJRT_Error_Destroy);
constexpr std::size_t kSlots = (PJRT_Api_STRUCT_SIZE - kFirstSlot) / sizeof(void*);

PJRT_Error* error_for(const Completion::Outcome& outcome) {
  return outcome ? new PJRT_Error{PJRT_Error_Code_FAILED_PRECONDITION, *outcome} : nullptr;
}

PJRT_Error* own_error(PJRT_Error_Code code, const wire::Failure& failure) noexcept {
  try {
    Connection::current().post_now(failure);
  } catch (const std::exception&) {
    // With no line to tpuready, the error below is all that can be said.
    code = PJRT_Error_Code_UNAVAILABLE;
  }
  return new PJRT_Error{code, std::string(wire::kOwnErrorMark) + ": " + failure.message};
}

PJRT_Error* unimplemented(std::size_t slot) {
  return own_error(
      PJRT_Error_Code_UNIMPLEMENTED,
      {Fault::kUnsupported, false, fmt::format("PJRT call {} is not implemented", slot)});
}

template <std::size_t... kSlot>
void bind_stubs(PJRT_Api& api, std::index_sequence<kSlot...> /*all*/) {
  const std::array<PJRT_Error* (*)(void*), kSlots> stubs = {
      [](void*) { return unimplemented(kSlot); }...};
  std::memcpy(reinterpret_cast<char*>(&api) + kFirstSlot, stubs.data(), sizeof stubs);
}

PJRT_Api make_api() {
  PJRT_Api api{};
  api.struct_size = PJRT_Api_STRUCT_SIZE;
  api.extension_start = extensions();
  api.pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR};
  bind_stubs(api, std::make_index_sequence<kSlots>());
  bind_events(api);
  bind_client(api);
  bind_buffers(api);
  bind_executables(api);
  return api;
}

}  // namespace

PJRT_Error* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    if (error.fault() == Fault::kMisuse) {
      return new PJRT_Error{PJRT_Error_Code_INVALID_ARGUMENT, error.what()};
    }
    return own_error(PJRT_Error_Code_INTERNAL, {error.fault(), true, error.what()});
  } catch (const std::bad_alloc&) {
    return own_error(PJRT_Error_Code_INTERNAL, {Fault::kMachine, true, "out of memory"});
  } catch (const std::exception& error) {
    return own_error(PJRT_Error_Code_INTERNAL, {Fault::kInternal, true, error.what()});
  } catch (...) {
    return own_error(PJRT_Error_Code_INTERNAL, {Fault::kInternal, true, "an unknown exception"});
  }
}

void bind_events(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) { delete args->error; };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    expose(args->error->message, args->message, args->message_size);
  };
  bind(api.PJRT_Error_GetCode, [](auto& args) { args.code = args.error->code; });

  bind(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  bind(api.PJRT_Event_IsReady,
       [](auto& args) { args.is_ready = args.event->completion->is_finished(); });
  const auto wait = [](auto* args) { return error_for(args->event->completion->wait()); };
  api.PJRT_Event_Error = wait;
  api.PJRT_Event_Await = wait;
  bind(api.PJRT_Event_OnReady, [](auto& args) {
    // The callback may destroy the event.
    const CompletionPtr completion = args.event->completion;
    completion->then([callback = args.callback, user = args.user_arg](const auto& outcome) {
      callback(error_for(outcome), user);
    });
  });
}

}  // namespace tpuready::plugin

extern "C" __attribute__((visibility("default"))) const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = tpuready::plugin::make_api();
  return &api;
}
