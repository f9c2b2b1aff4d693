#include "data/images/public_sets.h"

#include "tests/cli/workplace.h"
#include "tests/support/pictures.h"
#include "tests/support/server.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

TEST_CASE("a data set's file is kept only with its checksum, and one that is there isn't fetched") {
  const Workplace work;
  const Variable direct("no_proxy", "127.0.0.1");
  const Server mirror([](const std::string& /*request*/) { return reply(200, "abc"); });
  detail::download_checked(mirror.url + "/abc", work / "abc",
                           "900150983cd24fb0d6963f7d28e17f72");  // RFC 1321's example
  CHECK(work.read("abc") == "abc");
  for (const std::string recipe : {"fashion-mnist", "cifar10-resnet20"})
    work.check_refused("train " + recipe + " data.path=new data.download=" + mirror.url,
                       "the published one is");
  CHECK(work.shell("ls new").out.empty());
  CHECK(mirror.requests == 3);
  data::download(data::PublicSet::fashion_mnist, work.path(), mirror.url);
  CHECK(mirror.requests == 3);
}

TEST_CASE("an archive's files are unpacked without their paths") {
  const Workplace work;
  with_parents(work / "inner/deep/");
  with_parents(work / "out/");
  work.write("inner/deep/a.bin", std::string(1000, 'a'));
  work.write("inner/b.txt", "b");
  REQUIRE(work.shell("tar czf set.tar.gz inner").status == 0);
  detail::unpack_flat(work / "set.tar.gz", work / "out");
  CHECK(work.shell("ls out").out == "a.bin\nb.txt\n");
  CHECK(work.read("out/a.bin") == std::string(1000, 'a'));
}

}  // namespace
}  // namespace stretto::testing
