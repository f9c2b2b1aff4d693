// Runs doctest, and ends with one line of counts.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>

namespace {

int skipped = 0;
doctest::TestRunStats totals{};

struct Counter final : doctest::IReporter {
  explicit Counter(const doctest::ContextOptions& /*options*/) {}
  void test_case_skipped(const doctest::TestCaseData& test) override {
    skipped += test.m_skip ? 1 : 0;
  }
  void test_run_end(const doctest::TestRunStats& stats) override { totals = stats; }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_start(const doctest::TestCaseData& /*test*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*error*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
};

}  // namespace

int main(int argc, char** argv) {
  doctest::registerReporter<Counter>("counter", 1, false);
  doctest::Context context(argc, argv);
  const int status = context.run();
  if (context.shouldExit()) return status;
  std::printf("%u passed, %u failed, %d skipped\n",
              totals.numTestCasesPassingFilters - totals.numTestCasesFailed,
              totals.numTestCasesFailed, skipped);
  return totals.numTestCasesPassingFilters == 0
             ? 1
             : status;  // a filter that matches nothing is a slip
}
