// The `export` command.
#include "stretto/recipe/export.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace stretto::cli {

void export_run(const recipe::Catalogue& catalogue, const ExportArguments& arguments) {
  recipe::ExportOptions options;
  if (arguments.format == "transformers") options.format = recipe::ExportFormat::transformers;
  if (arguments.format == "peft") options.format = recipe::ExportFormat::peft;
  if (arguments.format == "gguf") options.format = recipe::ExportFormat::gguf;
  if (arguments.format == "timm") options.format = recipe::ExportFormat::timm;
  if (arguments.format == "onnx") options.format = recipe::ExportFormat::onnx;
  if (arguments.quantize == "int8") options.quantize = Quantization::int8;
  if (arguments.quantize == "int4") options.quantize = Quantization::int4;
  apply_limits(arguments.limits, arguments.run, Device::cpu());
  recipe::export_run(catalogue, arguments.run, arguments.path, options);
  print(arguments.path + "\n");
}

}  // namespace stretto::cli
