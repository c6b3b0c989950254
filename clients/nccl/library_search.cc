// Repeats the dynamic linker's search. The linker cannot be asked, since it
// answers every request for NCCL's soname with the drop-in.
#include "clients/nccl/library_search.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <string_view>

namespace coterie::drop_in {
namespace {

constexpr std::string_view kSoname = "libnccl.so.2";

struct LoadedObject {
  std::string path;  // Empty for the program itself.
  bool links_nccl;
};

bool LinksNccl(const dl_phdr_info& object) {
  for (int i = 0; i < object.dlpi_phnum; ++i) {
    if (object.dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    const auto* const entries = reinterpret_cast<const ElfW(Dyn)*>(
        object.dlpi_addr + object.dlpi_phdr[i].p_vaddr);
    ElfW(Addr) names = 0;
    for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    }
    // The linker relocates this address only if the section is writable.
    if (names < object.dlpi_addr) names += object.dlpi_addr;
    for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED &&
          reinterpret_cast<const char*>(names + entry->d_un.d_val) == kSoname)
        return true;
    }
  }
  return false;
}

std::vector<LoadedObject> ListLoadedObjects() {
  std::vector<LoadedObject> objects;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* list) {
        static_cast<std::vector<LoadedObject>*>(list)->push_back(
            {object->dlpi_name, LinksNccl(*object)});
        return 0;
      },
      &objects);
  return objects;
}

// The folders in which the linker looks for an object's libraries, in order.
std::vector<std::string> SearchPathOf(const std::string& path) {
  const std::unique_ptr<void, int (*)(void*)> object(
      dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD),
      dlclose);
  Dl_serinfo size = {};
  if (object == nullptr ||
      dlinfo(object.get(), RTLD_DI_SERINFOSIZE, &size) != 0)
    return {};
  std::vector<Dl_serinfo> buffer((size.dls_size / sizeof size) + 1, size);
  if (dlinfo(object.get(), RTLD_DI_SERINFO, buffer.data()) != 0) return {};
  const Dl_serpath* const entries = buffer[0].dls_serpath;
  std::vector<std::string> folders(size.dls_cnt);
  for (size_t i = 0; i < folders.size(); ++i) folders[i] = entries[i].dls_name;
  return folders;
}

// A search path ends with the system's folders, which the linker tries only
// after ldconfig's cache. glibc does not mark them, but has at most four.
std::vector<std::string> TakeSystemFolders(std::vector<std::string>& folders) {
  std::vector<std::string> taken;
  while (!folders.empty() && taken.size() < 4 &&
         (folders.back().starts_with("/lib") ||
          folders.back().starts_with("/usr/lib"))) {
    taken.insert(taken.begin(), folders.back());
    folders.pop_back();
  }
  return taken;
}

// Every format of the cache holds its paths as C strings.
std::vector<std::string> ListCachedPaths(std::string_view ending) {
  const std::unique_ptr<FILE, int (*)(FILE*)> cache(
      std::fopen("/etc/ld.so.cache", "re"), std::fclose);
  std::vector<std::string> paths;
  std::string text;
  for (int byte = 0; cache != nullptr && byte != EOF;) {
    byte = std::fgetc(cache.get());
    if (byte > 0) {
      text += static_cast<char>(byte);
      continue;
    }
    if (text.starts_with('/') && text.ends_with(ending)) paths.push_back(text);
    text.clear();
  }
  return paths;
}

}  // namespace

std::vector<std::string> ListNcclCandidates() {
  const std::string ending = "/" + std::string(kSoname);
  std::vector<std::string> found;
  const auto add = [&](const std::string& path) {
    if (std::ranges::count(found, path) == 0 && access(path.c_str(), R_OK) == 0)
      found.push_back(path);
  };

  const std::vector<LoadedObject> objects = ListLoadedObjects();
  for (const LoadedObject& object : objects) {
    const std::string file = object.path.substr(object.path.rfind('/') + 1);
    if (file.starts_with("libnccl.so")) add(object.path);
  }
  std::vector<std::string> system_folders;
  for (const bool links_nccl : {true, false}) {
    for (const LoadedObject& object : objects) {
      if (object.links_nccl != links_nccl) continue;
      std::vector<std::string> folders = SearchPathOf(object.path);
      if (folders.empty()) continue;
      system_folders = TakeSystemFolders(folders);
      for (const std::string& folder : folders) add(folder + ending);
    }
    // The system's NCCL comes last if nothing links NCCL.
    if (links_nccl && std::ranges::none_of(objects, &LoadedObject::links_nccl))
      continue;
    for (const std::string& path : ListCachedPaths(ending)) add(path);
    for (const std::string& folder : system_folders) add(folder + ending);
  }
  return found;
}

}  // namespace coterie::drop_in
