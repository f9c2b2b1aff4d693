// The cells of recurrent layers, written once over a value type V: a SIMD vector, or one number.
// A Place is a UnitPlace with `get` and `set`, which move one V.
//
// There is no include guard. Each back end includes this file after formulas-inl.h.

// Where one of a sample's hidden units lies at one step.
struct UnitPlace {
  int64_t in_state;  // within one time's state
  int64_t state;     // and within all the times'
  int64_t gates;
  bool is_padding;
  const float* earlier_h;
  const float* earlier_c;

  STRETTO_FORMULA UnitPlace(const Recurrence& r, int64_t step, int64_t row, int64_t unit)
      : in_state(row * r.hidden + unit),
        state(r.time_of(step) * r.batch * r.hidden + in_state),
        gates((state - unit) * gate_count(r.cell) + unit),
        is_padding(r.lengths != nullptr && r.time_of(step) >= r.lengths[row]) {
    const int64_t earlier = r.time_of(step - 1) * r.batch * r.hidden + in_state;
    earlier_h = step > 0 ? r.h + earlier : r.first_h + in_state;
    earlier_c = r.cell != Cell::lstm ? nullptr
                : step > 0           ? r.cells + earlier
                                     : r.first_c + in_state;
  }
};

// `from_state(gate)` is the earlier state's part of a gate.
template <class V, class Place, class FromState>
STRETTO_FORMULA void forward_cell(const Recurrence& r, const Place& at, FromState from_state) {
  const auto from_input = [&](int64_t gate) {
    return at.get(r.gates + at.gates + gate * r.hidden);
  };
  const auto kept = [&](int64_t gate, V value) {
    at.set(r.gates + at.gates + gate * r.hidden, value);
    return value;
  };
  const auto sigmoid_gate = [&](int64_t gate) {
    return kept(gate, sigmoid(from_input(gate) + from_state(gate)));
  };
  V h;
  if (at.is_padding) {
    h = at.get(at.earlier_h);
    if (r.cell == Cell::lstm) at.set(r.cells + at.state, at.get(at.earlier_c));
  } else if (r.cell == Cell::lstm) {
    const V candidate = kept(2, tanh(from_input(2) + from_state(2)));
    const V c = fma(sigmoid_gate(1), at.get(at.earlier_c), sigmoid_gate(0) * candidate);
    at.set(r.cells + at.state, c);
    h = sigmoid_gate(3) * tanh(c);
  } else if (r.cell == Cell::gru) {
    at.set(r.cells + at.state, from_state(2));
    const V candidate = kept(2, tanh(fma(sigmoid_gate(0), from_state(2), from_input(2))));
    h = fma(sigmoid_gate(1), at.get(at.earlier_h) - candidate, candidate);
  } else {
    const V sum = from_input(0) + from_state(0);
    h = r.cell == Cell::tanh ? tanh(sum) : relu(sum);
  }
  at.set(r.h + at.state, h);
}

// `from_later` is what reaches h through the next step's gates. Until the first step is done,
// d_first_h and d_first_c hold what reaches the state past those gates.
template <class V, class Place>
STRETTO_FORMULA void backward_cell(const Recurrence& r, const RecurrentGradients& d,
                                   const Place& at, V from_later) {
  const V one(1);
  const V dh = at.get(d.dh + at.state) + at.get(d.d_first_h + at.in_state) + from_later;
  // Read first, since their gradients may take their place.
  const auto stored = [&](int64_t i) {
    return i < gate_count(r.cell) ? at.get(r.gates + at.gates + i * r.hidden) : one;
  };
  const V gates[4] = {stored(0), stored(1), stored(2), stored(3)};
  const auto gate = [&](int64_t index) { return gates[index]; };
  const auto tanh_slope = [&](V y) { return fma(-y, y, one); };
  const auto set_gate = [&](int64_t index, V gradient) {
    at.set(d.d_projected + at.gates + index * r.hidden, gradient);
    if (r.cell == Cell::gru) at.set(d.d_recurrent + at.gates + index * r.hidden, gradient);
  };
  const auto set_sigmoid_gate = [&](int64_t index, V gradient) {
    set_gate(index, gradient * gate(index) * (one - gate(index)));
  };
  V bypass(0);
  if (at.is_padding) {
    for (int64_t index = 0; index < gate_count(r.cell); ++index) set_gate(index, V(0));
    bypass = dh;
  } else if (r.cell == Cell::lstm) {
    const V squashed = tanh(at.get(r.cells + at.state));
    const V dc = fma(dh * gate(3), tanh_slope(squashed), at.get(d.d_first_c + at.in_state));
    set_sigmoid_gate(0, dc * gate(2));
    set_sigmoid_gate(1, dc * at.get(at.earlier_c));
    set_gate(2, dc * gate(0) * tanh_slope(gate(2)));
    set_sigmoid_gate(3, dh * squashed);
    at.set(d.d_first_c + at.in_state, dc * gate(1));
  } else if (r.cell == Cell::gru) {
    const V d_candidate = dh * (one - gate(1)) * tanh_slope(gate(2));
    set_sigmoid_gate(0, d_candidate * at.get(r.cells + at.state));
    set_sigmoid_gate(1, dh * (at.get(at.earlier_h) - gate(2)));
    at.set(d.d_projected + at.gates + 2 * r.hidden, d_candidate);
    at.set(d.d_recurrent + at.gates + 2 * r.hidden, d_candidate * gate(0));
    bypass = dh * gate(1);
  } else {
    const V h = at.get(r.h + at.state);
    set_gate(0, r.cell == Cell::tanh ? dh * tanh_slope(h) : relu_backward(dh, h));
  }
  at.set(d.d_first_h + at.in_state, bypass);
}
