// The tables of names, which Python reads as coterie._native.CONSTANTS.
#include "clients/python/native/names.h"

#include <initializer_list>
#include <utility>

#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

using DlCode = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype Dl(DlCode code, uint8_t bits, uint16_t lanes = 1) {
  return {static_cast<uint8_t>(code), bits, lanes};
}

// For the types that DLPack cannot describe. No array has this code.
constexpr auto kNoCode = DlCode{255};

// In the order of their values, which start at 1.
constexpr ElementType kElementTypes[] = {
    {"bool", COTERIE_TYPE_BOOL, Dl(DlCode::Bool, 8)},
    {"s8", COTERIE_TYPE_S8, Dl(DlCode::Int, 8)},
    {"s16", COTERIE_TYPE_S16, Dl(DlCode::Int, 16)},
    {"s32", COTERIE_TYPE_S32, Dl(DlCode::Int, 32)},
    {"s64", COTERIE_TYPE_S64, Dl(DlCode::Int, 64)},
    {"u8", COTERIE_TYPE_U8, Dl(DlCode::UInt, 8)},
    {"u16", COTERIE_TYPE_U16, Dl(DlCode::UInt, 16)},
    {"u32", COTERIE_TYPE_U32, Dl(DlCode::UInt, 32)},
    {"u64", COTERIE_TYPE_U64, Dl(DlCode::UInt, 64)},
    {"f8e4m3fn", COTERIE_TYPE_F8E4M3FN, Dl(DlCode::Float8_E4M3FN, 8)},
    {"f8e5m2", COTERIE_TYPE_F8E5M2, Dl(DlCode::Float8_E5M2, 8)},
    {"f16", COTERIE_TYPE_F16, Dl(DlCode::Float, 16)},
    {"bf16", COTERIE_TYPE_BF16, Dl(DlCode::Bfloat, 16)},
    {"f32", COTERIE_TYPE_F32, Dl(DlCode::Float, 32)},
    {"f64", COTERIE_TYPE_F64, Dl(DlCode::Float, 64)},
    {"c64", COTERIE_TYPE_C64, Dl(DlCode::Complex, 64)},
    {"c128", COTERIE_TYPE_C128, Dl(DlCode::Complex, 128)},
    {"f8e4m3fnuz", COTERIE_TYPE_F8E4M3FNUZ, Dl(DlCode::Float8_E4M3FNUZ, 8)},
    {"f8e5m2fnuz", COTERIE_TYPE_F8E5M2FNUZ, Dl(DlCode::Float8_E5M2FNUZ, 8)},
    {"f8e8m0fnu", COTERIE_TYPE_F8E8M0FNU, Dl(DlCode::Float8_E8M0FNU, 8)},
    {"f4e2m1fnx2", COTERIE_TYPE_F4E2M1FNX2, Dl(DlCode::Float4_E2M1FN, 4, 2)},
    {"f8e5m3fnu", COTERIE_TYPE_F8E5M3FNU, Dl(kNoCode, 8)},
    {"s1", COTERIE_TYPE_S1, Dl(kNoCode, 8)},
    {"s2", COTERIE_TYPE_S2, Dl(kNoCode, 8)},
    {"s3", COTERIE_TYPE_S3, Dl(kNoCode, 8)},
    {"s4", COTERIE_TYPE_S4, Dl(kNoCode, 8)},
    {"s5", COTERIE_TYPE_S5, Dl(kNoCode, 8)},
    {"s6", COTERIE_TYPE_S6, Dl(kNoCode, 8)},
    {"s7", COTERIE_TYPE_S7, Dl(kNoCode, 8)},
    {"u1", COTERIE_TYPE_U1, Dl(kNoCode, 8)},
    {"u2", COTERIE_TYPE_U2, Dl(kNoCode, 8)},
    {"u3", COTERIE_TYPE_U3, Dl(kNoCode, 8)},
    {"u4", COTERIE_TYPE_U4, Dl(kNoCode, 8)},
    {"u5", COTERIE_TYPE_U5, Dl(kNoCode, 8)},
    {"u6", COTERIE_TYPE_U6, Dl(kNoCode, 8)},
    {"u7", COTERIE_TYPE_U7, Dl(kNoCode, 8)},
    {"bits1x8", COTERIE_TYPE_BITS1X8, Dl(kNoCode, 8)},
    {"bits2x4", COTERIE_TYPE_BITS2X4, Dl(kNoCode, 8)},
    {"bits4x2", COTERIE_TYPE_BITS4X2, Dl(kNoCode, 8)},
    {"bits8", COTERIE_TYPE_BITS8, Dl(kNoCode, 8)},
    {"bits16", COTERIE_TYPE_BITS16, Dl(kNoCode, 16)},
    {"c32", COTERIE_TYPE_C32, Dl(DlCode::Complex, 32)},
    {"bc32", COTERIE_TYPE_BC32, Dl(kNoCode, 32)},
};
static_assert([] {
  Coterie_ElementType expected = 1;
  for (const ElementType& type : kElementTypes)
    if (type.value != expected++) return false;
  return true;
}());

nb::handle types_by_name;
nb::handle reductions_by_name;
nb::handle look_up_function;

int32_t ValueNamed(const char* family, nb::handle members, nb::handle name) {
  if (PyObject* exact = PyDict_GetItem(members.ptr(), name.ptr()))
    return Integer<int32_t>(exact);
  return Integer<int32_t>(CallPython(look_up_function, family, members, name));
}

nb::dict DictOfNames(
    std::initializer_list<std::pair<const char*, int32_t>> members) {
  nb::dict values;
  for (const auto& [name, value] : members) values[name] = value;
  return values;
}

}  // namespace

const ElementType* FindElementType(nb::dlpack::dtype dlpack) {
  for (const ElementType& type : kElementTypes)
    if (type.dlpack == dlpack) return &type;
  return nullptr;
}

const ElementType& ElementTypeNamed(nb::handle name) {
  return kElementTypes[ValueNamed("type", types_by_name, name) - 1];
}

Coterie_Reduction ReductionNamed(nb::handle name) {
  return ValueNamed("reduction", reductions_by_name, name);
}

void DefineNames(nb::module_& module) {
  nb::dict types;
  nb::dict sizes;
  for (const ElementType& type : kElementTypes) {
    types[type.name] = type.value;
    sizes[type.name] = type.size();
  }
  const nb::dict reductions = DictOfNames({
      {"sum", COTERIE_REDUCTION_SUM},
      {"product", COTERIE_REDUCTION_PRODUCT},
      {"min", COTERIE_REDUCTION_MIN},
      {"max", COTERIE_REDUCTION_MAX},
      {"average", COTERIE_REDUCTION_AVERAGE},
      {"and", COTERIE_REDUCTION_AND},
      {"or", COTERIE_REDUCTION_OR},
      {"xor", COTERIE_REDUCTION_XOR},
  });
  nb::dict constants;
  constants["TYPE"] = types;
  constants["REDUCTION"] = reductions;
  constants["MEMORY"] = DictOfNames({
      {"default", COTERIE_MEMORY_DEFAULT},
      {"collective", COTERIE_MEMORY_COLLECTIVE},
  });
  constants["THUNK"] = DictOfNames({
      {"all_reduce", COTERIE_THUNK_ALL_REDUCE},
      {"broadcast", COTERIE_THUNK_BROADCAST},
      {"reduce_scatter", COTERIE_THUNK_REDUCE_SCATTER},
      {"all_gather", COTERIE_THUNK_ALL_GATHER},
      {"all_to_all", COTERIE_THUNK_ALL_TO_ALL},
      {"permute", COTERIE_THUNK_PERMUTE},
      {"send", COTERIE_THUNK_SEND},
      {"recv", COTERIE_THUNK_RECV},
      {"all_reduce_rms_norm", COTERIE_THUNK_ALL_REDUCE_RMS_NORM},
  });
  module.attr("CONSTANTS") = constants;
  module.attr("ELEMENT_SIZES") = sizes;
  types_by_name = types.inc_ref();
  reductions_by_name = reductions.inc_ref();
  look_up_function = Import("coterie._names", "look_up");
}

}  // namespace coterie::python
