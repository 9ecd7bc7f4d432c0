#include "library/mhc/roles.h"

namespace tilewright::mhc {

const RoleInfo& info(Role role) {
  using enum Dim;
  using enum Holds;
  // Never freed: a daemon thread may still be in a call when static objects are destroyed.
  static const auto* const kTable = new std::array<RoleInfo, kValueRoles>{{
      {"x", stream, {tokens, streams, channels}},
      {"y", stream, {tokens, streams, channels}},
      {"h", stream, {tokens, channels}},
      {"h_in", stream, {tokens, channels}},
      {"h_out", stream, {tokens, channels}},
      {"phi", parameter, {rows, streams, channels}},
      {"alpha", parameter, {gates}},
      {"bias", parameter, {rows}},
      {"norm_weight", parameter, {streams, channels}},
      {"logits", coefficients, {tokens, streams, streams}},
      {"pre_mix", coefficients, {tokens, streams}},
      {"h_pre", coefficients, {tokens, streams}},
      {"h_post", coefficients, {tokens, streams}},
      {"h_res", coefficients, {tokens, streams, streams}},
      {"hc_before_norm", saved, {tokens, rows}},
      {"inv_rms", saved, {tokens, one}},
  }};
  return (*kTable)[index(value_of(role))];
}

std::string name(Role role) {
  return std::string(role == value_of(role) ? "" : "grad_") + info(role).name;
}

}  // namespace tilewright::mhc
