#ifndef COTERIE_TESTS_SUPPORT_TEMPORARY_DIRECTORY_H_
#define COTERIE_TESTS_SUPPORT_TEMPORARY_DIRECTORY_H_

#include <string>

namespace coterie::test {

// A new, empty folder, removed with its contents on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_TEMPORARY_DIRECTORY_H_
