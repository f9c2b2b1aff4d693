// The optional oneDNN back end: f32 and bf16 GEMM and convolution through that library's
// primitives.
//
// Each function describes its problem to oneDNN, takes the primitive from a cache (session.h), and
// runs it. oneDNN chooses the blocking and divides the work, on the same OpenMP threads as the
// native kernels. Images stay channels-last; weights are reordered on each call into the layout
// that the primitive prefers. All scratch memory comes from the Context, so the memory limit still
// holds.
//
// Read `gemm` first: it is the shortest.
#include "kernels/onednn/onednn.h"

#include "kernels/onednn/session.h"

namespace stretto::kernels::onednn {
namespace {

using Tag = dnnl::memory::format_tag;
enum Kind : std::uint8_t { kGemm, kConvForward, kConvInputGradient, kConvWeightGradient };

dnnl::memory::data_type type_of(DType dtype) {
  return dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : kFloat;
}

// oneDNN is only fast on matrices that are dense, by rows or by columns.
std::optional<Layout> matrix_layout(const Matrices& m, int64_t batch, int64_t rows,
                                    int64_t columns) {
  if (batch > 1 && m.batch_stride != rows * columns) return std::nullopt;
  const Dims sizes{batch, rows, columns};
  if (m.column_stride == 1 && m.row_stride == columns)
    return Layout(sizes, type_of(m.values.dtype), Tag::abc);
  if (m.row_stride == 1 && m.column_stride == rows)
    return Layout(sizes, type_of(m.values.dtype), Tag::acb);
  return std::nullopt;
}

// One convolution in oneDNN's terms.
struct Convolution {
  Layout x, y;            // as operands
  Layout x_sums, y_sums;  // as results
  Layout bias;
  Layout weights;                       // as Stretto stores them, in f32
  Layout any_weights, any_weight_sums;  // whatever layout the primitive prefers
  Dims strides, dilations, padding;
  std::vector<int64_t> sizes;

  Convolution(const Context& context, const ConvShape& s, bool has_bias)
      : bias(has_bias ? Layout({s.out_channels}, kFloat, Tag::a) : Layout()),
        strides{s.rows.stride, s.columns.stride},
        dilations{s.rows.dilation - 1, s.columns.dilation - 1},
        padding{s.rows.padding, s.columns.padding},
        sizes{s.batch, s.in_channels, s.out_channels, s.groups, has_bias ? 1 : 0} {
    const auto both = [&](const Dims& dims, Tag tag) {
      return std::pair(Layout(dims, type_of(operand_type(context)), tag),
                       Layout(dims, kFloat, tag));
    };
    std::tie(x, x_sums) = both({s.batch, s.in_channels, s.rows.in, s.columns.in}, Tag::nhwc);
    std::tie(y, y_sums) = both({s.batch, s.out_channels, s.rows.out(), s.columns.out()}, Tag::nhwc);
    Dims filters{s.group_outputs(), s.group_inputs(), s.rows.taps, s.columns.taps};
    if (s.groups > 1) filters.insert(filters.begin(), s.groups);
    weights = Layout(filters, kFloat, s.groups > 1 ? Tag::gohwi : Tag::ohwi);
    std::tie(any_weights, any_weight_sums) = both(filters, Tag::any);
    for (const Window& w : {s.rows, s.columns})
      sizes.insert(sizes.end(), {w.in, w.taps, w.stride, w.padding, w.dilation});
  }

  std::vector<int64_t> key(Kind kind) const {
    std::vector<int64_t> result = sizes;
    result.push_back(kind);
    return result;
  }

  auto describe_forward() const {
    return describer<dnnl::convolution_forward>(Session::attributes())(
        dnnl::prop_kind::forward_training, dnnl::algorithm::convolution_direct, x, any_weights,
        bias, y_sums, strides, dilations, padding, padding);
  }

  template <class Primitive>
  auto describe_backward(const Layout& input, const Layout& filters) const {
    return describer<Primitive>(Session::attributes(), describe_forward())(
        dnnl::algorithm::convolution_direct, input, filters, y, strides, dilations, padding,
        padding);
  }
};

int64_t bytes(const Layout& layout) { return static_cast<int64_t>(layout.get_size()); }

}  // namespace

bool available() { return true; }
void require() {}

bool gemm(const Context& context, const Gemm& p) {
  const auto a = matrix_layout(p.a, p.batch, p.m, p.k);
  const auto b = matrix_layout(p.b, p.batch, p.k, p.n);
  if (!a || !b) return false;
  const Layout out({p.batch, p.m, p.n}, kFloat, Tag::abc);
  const Layout bias = p.bias ? Layout({1, 1, p.n}, kFloat, Tag::abc) : Layout();

  const Session session(context);
  const auto plan = session.plan(
      {p.batch, p.m, p.n, p.k, p.a.row_stride, p.b.row_stride, p.bias ? 1 : 0, p.accumulate ? 1 : 0,
       kGemm},
      [&] {
        dnnl::post_ops sum;
        if (p.accumulate) sum.append_sum();
        dnnl::primitive_attr attributes = Session::attributes();
        attributes.set_post_ops(sum);
        const auto description = describer<dnnl::matmul>(attributes)(*a, *b, bias, out);
        return Plan{dnnl::matmul(description), *b, description.scratchpad_desc()};
      });
  if (!plan) return false;
  session.run(*plan, {{DNNL_ARG_SRC, *a, p.a.values.data},
                      {DNNL_ARG_WEIGHTS, *b, p.b.values.data},
                      {DNNL_ARG_BIAS, bias, p.bias.data},
                      {DNNL_ARG_DST, out, p.out.data}});
  return true;
}

bool conv_forward(const Context& context, const ConvShape& shape, const ConvForward& a) {
  const Session session(context);
  const Convolution conv(context, shape, static_cast<bool>(a.bias));
  const auto plan = session.plan(conv.key(kConvForward), [&] {
    const auto description = conv.describe_forward();
    return Plan{dnnl::convolution_forward(description), description.weights_desc(),
                description.scratchpad_desc()};
  });
  if (!plan) return false;
  const Scratch<std::byte> weights(context, bytes(plan->weights));
  Session::reorder(conv.weights, a.weight.data, plan->weights, weights.data());
  session.run(*plan, {{DNNL_ARG_SRC, conv.x, a.x.data},
                      {DNNL_ARG_WEIGHTS, plan->weights, weights.data()},
                      {DNNL_ARG_BIAS, conv.bias, a.bias.data},
                      {DNNL_ARG_DST, conv.y_sums, a.y.data}});
  return true;
}

bool conv_backward(const Context& context, const ConvShape& shape, const ConvBackward& a) {
  const Session session(context);
  const Convolution conv(context, shape, false);
  const auto dx_plan = session.plan(conv.key(kConvInputGradient), [&] {
    const auto description =
        conv.describe_backward<dnnl::convolution_backward_data>(conv.x_sums, conv.any_weights);
    return Plan{dnnl::convolution_backward_data(description), description.weights_desc(),
                description.scratchpad_desc()};
  });
  const auto dweight_plan = session.plan(conv.key(kConvWeightGradient), [&] {
    const auto description =
        conv.describe_backward<dnnl::convolution_backward_weights>(conv.x, conv.any_weight_sums);
    return Plan{dnnl::convolution_backward_weights(description), description.diff_weights_desc(),
                description.scratchpad_desc()};
  });
  if (!dx_plan || !dweight_plan) return false;

  const Argument dy{DNNL_ARG_DIFF_DST, conv.y, a.dy.data};
  if (a.dx) {
    const Scratch<std::byte> weights(context, bytes(dx_plan->weights));
    Session::reorder(conv.weights, a.weight.data, dx_plan->weights, weights.data());
    const Scratch<std::byte> dx_buffer(context, a.accumulate_dx ? bytes(conv.x_sums) : 0);
    session.run(*dx_plan,
                {dy,
                 {DNNL_ARG_WEIGHTS, dx_plan->weights, weights.data()},
                 {DNNL_ARG_DIFF_SRC, conv.x_sums, a.accumulate_dx ? dx_buffer.data() : a.dx.data}});
    if (a.accumulate_dx)
      Session::reorder(conv.x_sums, dx_buffer.data(), conv.x_sums, a.dx.data, true);
  }
  if (a.dweight) {
    const Scratch<std::byte> dweight(context, bytes(dweight_plan->weights));
    session.run(*dweight_plan, {dy,
                                {DNNL_ARG_SRC, conv.x, a.x.data},
                                {DNNL_ARG_DIFF_WEIGHTS, dweight_plan->weights, dweight.data()}});
    Session::reorder(dweight_plan->weights, dweight.data(), conv.weights, a.dweight.data,
                     a.accumulate_dweight);
  }
  return true;
}

}  // namespace stretto::kernels::onednn
