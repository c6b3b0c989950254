#include "clients/cli/support/values.h"

#include <string>

#include "clients/cli/support/catalog.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace coterie::cli {
namespace {

using ::testing::HasSubstr;

auto IsRefusedWith(const std::string& text) {
  return testing::ThrowsMessage<UsageError>(HasSubstr(text));
}

TEST(ParseBytes, ReadsEverySpellingOfASize) {
  for (const char* text : {"1048576", "1M", "1m", "1MiB", "1 MB", " 1mib\r\n",
                           "1024K", "1.0M", "1048576 bytes"}) {
    EXPECT_EQ(ParseBytes(text), 1048576) << text;
  }
  EXPECT_EQ(ParseBytes("0"), 0);
  EXPECT_EQ(ParseBytes("010"), 10);
  EXPECT_EQ(ParseBytes("1.5k"), 1536);
  EXPECT_EQ(ParseBytes("5G"), 5368709120);
}

TEST(ParseBytes, ListsTheFormsForAnythingElse) {
  for (const char* text : {"", " ", "M", "-1", "1X", "1MM", "1.2.3", "1e6",
                           "0x10", "1 2", "inf", "1,024", "1-", "."}) {
    EXPECT_THAT([&] { ParseBytes(text); }, IsRefusedWith("1M, 1MiB")) << text;
  }
}

TEST(ParseBytes, RefusesSizesThatCouldOverflow) {
  for (const char* text : {"18446744073709551616", "16777216T"}) {
    EXPECT_THAT([&] { ParseBytes(text); }, IsRefusedWith("at most 256 TiB"));
  }
}

TEST(ParseInteger, KeepsToItsRange) {
  EXPECT_EQ(ParseInteger(" 1\r", 1, 8), 1);
  EXPECT_EQ(ParseInteger("08", 1, 8), 8);
  for (const char* text : {"0", "9", "-1", "2.5", "two", "", "4294967298"}) {
    EXPECT_THAT([&] { ParseInteger(text, 1, 8); }, IsRefusedWith("from 1 to 8"))
        << text;
  }
}

TEST(ParseSwitch, ReadsTheUsualWords) {
  for (const char* text : {"1", "TRUE", " yes", "On\r"}) {
    EXPECT_TRUE(ParseSwitch(text)) << text;
  }
  for (const char* text : {"0", "False", "no ", "OFF"}) {
    EXPECT_FALSE(ParseSwitch(text)) << text;
  }
  EXPECT_THAT([] { ParseSwitch("-1"); }, IsRefusedWith("true, yes"));
}

TEST(ParseChoice, IgnoresCaseAndSeparators) {
  for (const char* text : {"all_reduce", "all-reduce", "allreduce", "AllReduce",
                           " All Reduce\r"}) {
    EXPECT_EQ(ParseChoice(text, kOperations).id, Operation::kAllReduce) << text;
  }
  EXPECT_EQ(ParseChoice("BFloat16", kElementTypes).id, COTERIE_TYPE_BF16);
  EXPECT_EQ(ParseChoice("float8_e5m2", kElementTypes).id, COTERIE_TYPE_F8E5M2);
}

TEST(ParseChoice, ReadsBackEveryNameThatIsPrinted) {
  for (const ElementType& type : kElementTypes) {
    EXPECT_EQ(ParseChoice(type.name.canonical, kElementTypes).id, type.id);
  }
}

TEST(ParseChoices, ReadsListsAndAll) {
  EXPECT_EQ(ListNames(ParseChoices("max, PROD,", kReductions)), "max, product");
  EXPECT_EQ(ListNames(ParseChoices(" ALL ", kReductions)),
            "sum, product, min, max, average, and, or, xor");
}

TEST(ParseChoices, ListsTheNamesForAnythingElse) {
  for (const char* text : {"", ",", "sum,median", "su"}) {
    EXPECT_THAT([&] { ParseChoices(text, kReductions); },
                IsRefusedWith("sum, product, min, max, average"))
        << text;
  }
}

TEST(ParseTime, ReadsWhatTheOptionTimeoutReads) {
  for (const char* text :
       {"90", "90s", " 1.5 MIN ", "1.5m", "90000ms", "0.025h", "9e1 seconds"})
    EXPECT_EQ(ParseTime(text), std::chrono::seconds(90)) << text;
  for (const char* text :
       {"", "s", "0", "-1s", "0.5ms", "8761h", "nan", "1 week"})
    EXPECT_THAT([&] { ParseTime(text); }, IsRefusedWith("from 1ms to 8760h"))
        << text;
}

TEST(FormatBytes, PicksAUnit) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1536), "1.5 KiB");
  EXPECT_EQ(FormatBytes(0x1p26), "64 MiB");
}

}  // namespace
}  // namespace coterie::cli
