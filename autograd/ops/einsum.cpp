// einsum as a chain of batched matrix products.
#include <algorithm>

#include "autograd/ops/common.h"

namespace stretto {
namespace {

// A tensor with a letter for each dimension. An ellipsis's dimensions get digits, from the last.
struct Lettered {
  Tensor values;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  int64_t dim_of(char letter) const { return static_cast<int64_t>(letters.find(letter)); }

  Shape sizes_of(const std::string& some) const {
    Shape sizes;
    for (const char letter : some) sizes.push_back(values.size(dim_of(letter)));
    return sizes;
  }

  Tensor in_order(const std::string& all) const {
    Shape order;
    for (const char letter : all) order.push_back(dim_of(letter));
    return values.permute(order);
  }

  // Of two dimensions with one letter, only the diagonal stays.
  void take_diagonals() {
    for (int64_t dim = values.dim() - 1; dim > 0; --dim) {
      const int64_t first = dim_of(letters[dim]);
      if (first == dim) continue;
      if (values.size(first) != values.size(dim))
        fail<ShapeError>("einsum: '{}' has two sizes in shape {}.", letters[dim], values.shape());
      Shape shape = detail::with_size(Shape::filled(values.dim(), 1), first, values.size(dim));
      const Tensor places = arange(values.size(dim), values.device()).view(shape);
      values = gather(values, dim, places.expand(detail::with_size(values.shape(), dim, 1)))
                   .squeeze(dim);
      letters.erase(dim, 1);
    }
  }

  void sum_all_but(const std::string& kept) {
    for (int64_t dim = values.dim() - 1; dim >= 0; --dim) {
      if (kept.find(letters[dim]) != std::string::npos) continue;
      values = sum(values, dim);
      letters.erase(dim, 1);
    }
  }
};

// Each letter that isn't `kept` must be in both.
Lettered contract(Lettered a, Lettered b, const std::string& kept) {
  std::string batch, rows, inner, columns;
  for (const char letter : a.letters)
    (!b.has(letter) ? rows : kept.find(letter) != std::string::npos ? batch : inner) += letter;
  for (const char letter : b.letters) {
    if (!a.has(letter)) columns += letter;
  }
  const Shape shared =
      detail::broadcast_shapes("einsum", a.sizes_of(batch + inner), b.sizes_of(batch + inner));
  const auto broadcast = [&](Lettered& operand) {
    Shape shape = operand.values.shape();
    for (int64_t i = 0; i < shared.size(); ++i)
      shape[operand.dim_of((batch + inner)[i])] = shared[i];
    operand.values = operand.values.expand(shape);
  };
  broadcast(a);
  broadcast(b);
  const auto matrices = [&](const Lettered& x, const std::string& down, const std::string& across) {
    return x.in_order(batch + down + across)
        .reshape({x.sizes_of(batch).numel(), x.sizes_of(down).numel(), x.sizes_of(across).numel()});
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);
  Shape shape = a.sizes_of(batch + rows);
  for (const int64_t size : b.sizes_of(columns)) shape.push_back(size);
  return {(inner.empty() ? left * right : matmul(left, right)).reshape(shape),
          batch + rows + columns};
}

// `ellipsis_rank` maps the number of a term's letters to the dimensions of its ellipsis.
template <class Rank>
std::string letters_of(std::string term, const Rank& ellipsis_rank) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const char letter : term) {
    if ((letter < 'a' || letter > 'z') && (letter < 'A' || letter > 'Z'))
      fail<ValueError>("einsum: a term holds only letters and one ellipsis; got '{}'.", term);
  }
  for (int64_t i = 0; dots != std::string::npos && i < ellipsis_rank(std::ssize(term) - i); ++i)
    term.insert(dots, 1, static_cast<char>('0' + i));
  return term;
}

// Without an arrow, the result has the ellipsis, and then the letters that occur once, sorted.
std::string result_letters(const std::optional<std::string>& given, const std::string& all) {
  int64_t rank = 0;
  while (all.find(static_cast<char>('0' + rank)) != std::string::npos) ++rank;
  std::string singles;
  for (const char letter : all) {
    if (letter > '9' && std::ranges::count(all, letter) == 1) singles += letter;
  }
  std::ranges::sort(singles);
  std::string result =
      letters_of(given.value_or("..." + singles), [=](int64_t /*letters*/) { return rank; });
  for (const char letter : result) {
    if (std::ranges::count(result, letter) > 1 || all.find(letter) == std::string::npos)
      fail<ValueError>("einsum: the result's '{}' must occur once there, and in an operand.",
                       letter);
  }
  return result;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands))
    fail<ValueError>("einsum: '{}' doesn't have a term for each of {} operand(s).", equation,
                     operands.size());
  std::vector<Lettered> terms;
  std::string all;
  std::size_t start = 0;
  for (const Tensor& operand : operands) {
    const std::string term = inputs.substr(start, inputs.find(',', start) - start);
    start += term.size() + 1;
    terms.push_back(
        {operand, letters_of(term, [&](int64_t letters) { return operand.dim() - letters; })});
    if (std::ssize(terms.back().letters) != operand.dim())
      fail<ShapeError>("einsum: the term '{}' doesn't fit an operand of shape {}.", term,
                       operand.shape());
    all += terms.back().letters;
    terms.back().take_diagonals();
  }
  const std::string result = result_letters(
      arrow == std::string::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), all);
  Lettered product = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string kept = result;
    for (std::size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].letters;
    product.sum_all_but(kept + terms[i].letters);
    terms[i].sum_all_but(kept + product.letters);
    product = contract(product, terms[i], kept);
  }
  product.sum_all_but(result);
  return product.in_order(result);
}

}  // namespace stretto
