#include "tensor/precision.h"

#include "base/format.h"
#include "kernels/onednn/onednn.h"
#include "kernels/processor.h"
#include "tensor/raw.h"

namespace stretto {

std::string to_string(Precision precision) {
  constexpr std::array kNames = {"fp32", "amp_bf16", "amp_fp16", "amp_int12", "auto"};
  return kNames.at(static_cast<std::size_t>(precision));
}

namespace detail {
namespace {

using kernels::Arithmetic;

bool is_faster(Arithmetic arithmetic) {
  const Scope& settings = scope();
  return settings.backend != Backend::reference &&
         kernels::beats_f32(settings.isa, arithmetic, settings.dot_instructions);
}

bool onednn_multiplies_bf16() {
  return scope().backend == Backend::onednn && scope().dot_instructions &&
         kernels::has_dot_instructions(scope().isa, Arithmetic::bf16);
}

}  // namespace

Precision resolved(Precision precision, Device device) {
  using enum Precision;
  if (is_gpu(device))
    return precision == automatic || precision == amp_int12 ? amp_bf16 : precision;
  if (precision != automatic) return precision;
  if (onednn_multiplies_bf16() && kernels::has_amx()) return amp_bf16;
  return is_faster(Arithmetic::int12) ? amp_int12 : fp32;
}

Arithmetic arithmetic_of(Precision precision) {
  if (precision == Precision::amp_int12) return Arithmetic::int12;
  return precision == Precision::amp_bf16 &&
                 (onednn_multiplies_bf16() || is_faster(Arithmetic::bf16))
             ? Arithmetic::bf16
             : Arithmetic::f32;
}

void note_if_no_faster(Precision precision, Device device) {
  if (is_gpu(device)) {
    if (precision == Precision::amp_int12)
      notify("a GPU has no kernels for amp_int12, so this run uses amp_bf16.");
    return;
  }
  const Arithmetic arithmetic = arithmetic_of(precision);
  const bool uses_amx =
      arithmetic == Arithmetic::bf16 && onednn_multiplies_bf16() && kernels::has_amx();
  if (precision == Precision::fp32 || precision == Precision::automatic || uses_amx ||
      is_faster(arithmetic))
    return;
  notify(formatted(
      "this processor multiplies no faster in {} than in fp32, so it only saves memory. For "
      "speed, set precision to auto.",
      to_string(precision)));
}

Backend backend_named(std::string_view name, Precision precision) {
  const bool reaches_amx =
      precision == Precision::amp_bf16 && kernels::has_amx() && kernels::onednn::available();
  return name == "auto" && reaches_amx ? Backend::onednn : parse_backend(name);
}

}  // namespace detail
}  // namespace stretto
