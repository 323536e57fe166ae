#include "ir/operand.h"

#include <charconv>
#include <cmath>
#include <iterator>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wick::ir {
namespace {

// In the order of the enum.
constexpr std::string_view kFormatNames[] = {"strided", "contiguous_format",
                                             "preserve_format", "channels_last",
                                             "channels_last_3d"};

// The shortest text that reads back as the same number, and not as an int.
std::string FloatToString(double number) {
  if (std::isnan(number)) return "nan";
  char buffer[32];
  std::string text(buffer, std::to_chars(buffer, std::end(buffer), number).ptr);
  return text.find_first_of(".en") == text.npos ? text + ".0" : text;
}

bool Identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b)
                       : a == b && std::signbit(a) == std::signbit(b);
}
bool Identical(std::complex<double> a, std::complex<double> b) {
  return Identical(a.real(), b.real()) && Identical(a.imag(), b.imag());
}
bool Identical(const Device& a, const Device& b) { return a.name == b.name; }
template <typename T>
bool Identical(const T& a, const T& b) {
  return a == b;
}

}  // namespace

std::string_view NameOf(Format format) {
  return kFormatNames[static_cast<int>(format)];
}

std::optional<Format> FormatNamed(std::string_view name) {
  for (const std::string_view& known : kFormatNames) {
    if (known == name) return static_cast<Format>(&known - kFormatNames);
  }
  return std::nullopt;
}

std::string Quote(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

bool Operand::is_constant() const {
  bool constant = true;
  ForEachValue([&](Value*) { constant = false; });
  return constant;
}

std::optional<double> Operand::AsReal() const {
  if (const auto* number = As<int64_t>()) return static_cast<double>(*number);
  if (const auto* number = As<double>()) return *number;
  return std::nullopt;
}

std::optional<std::vector<int64_t>> Operand::AsInts() const {
  if (As<List>() == nullptr) return std::nullopt;
  std::vector<int64_t> numbers;
  for (const Operand& item : *As<List>()) {
    if (item.As<int64_t>() == nullptr) return std::nullopt;
    numbers.push_back(*item.As<int64_t>());
  }
  return numbers;
}

void Operand::ForEachValue(absl::FunctionRef<void(Value*)> visit) const {
  if (value() != nullptr) visit(value());
  if (const List* items = As<List>()) {
    for (const Operand& item : *items) item.ForEachValue(visit);
  }
}

Operand Operand::MapValues(absl::FunctionRef<Operand(Value*)> replace) const {
  if (value() != nullptr) return replace(value());
  if (As<List>() == nullptr) return *this;
  List items;
  items.reserve(As<List>()->size());
  for (const Operand& item : *As<List>()) {
    items.push_back(item.MapValues(replace));
  }
  return items;
}

std::string Operand::ToString(
    absl::FunctionRef<std::string(const Value*)> name_of) const {
  if (value() != nullptr) return name_of(value());
  if (const auto* flag = As<bool>()) return *flag ? "true" : "false";
  if (const auto* number = As<int64_t>()) return absl::StrCat(*number);
  if (const auto* number = As<double>()) return FloatToString(*number);
  if (const auto* number = As<std::complex<double>>()) {
    return absl::StrCat("complex(", FloatToString(number->real()), ", ",
                        FloatToString(number->imag()), ")");
  }
  if (const auto* text = As<std::string>()) return Quote(*text);
  if (const auto* dtype = As<DType>()) return std::string(NameOf(*dtype));
  if (const auto* format = As<Format>()) return std::string(NameOf(*format));
  if (const auto* device = As<Device>()) {
    return absl::StrCat("device(", Quote(device->name), ")");
  }
  if (const auto* items = As<List>()) {
    auto format = [&](std::string* out, const Operand& item) {
      *out += item.ToString(name_of);
    };
    return absl::StrCat("[", absl::StrJoin(*items, ", ", format), "]");
  }
  return "none";
}

std::string Operand::ToString() const {
  return ToString([](const Value*) { return "%?"; });
}

bool operator==(const Operand& a, const Operand& b) {
  return std::visit(
      [&]<typename T>(const T& held) {
        return b.As<T>() != nullptr && Identical(held, *b.As<T>());
      },
      a.data_);
}

}  // namespace wick::ir
