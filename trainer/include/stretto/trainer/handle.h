#pragma once

#include <concepts>
#include <memory>

namespace stretto {

/// Holds a T or anything derived from it, made from a plain value. Copies share the object, so
/// keep one to look at it later: `Handle<InMemoryLogger> log = InMemoryLogger();`
template <class T>
class Handle {
 public:
  template <std::derived_from<T> Derived>
  Handle(Derived value) : object_(std::make_shared<Derived>(std::move(value))) {}
  template <std::derived_from<T> Derived>
  Handle(const Handle<Derived>& other) : object_(other.object_) {}

  T* operator->() const { return object_.get(); }
  T& operator*() const { return *object_; }

 private:
  template <class Other>
  friend class Handle;
  std::shared_ptr<T> object_;
};

}  // namespace stretto
