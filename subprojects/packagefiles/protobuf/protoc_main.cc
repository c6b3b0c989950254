// A protoc that generates only C++, and so is quicker to build.
#include <google/protobuf/compiler/command_line_interface.h>
#include <google/protobuf/compiler/cpp/generator.h>

int main(int argc, char** argv) {
  google::protobuf::compiler::cpp::CppGenerator generator;
  google::protobuf::compiler::CommandLineInterface protoc;
  protoc.RegisterGenerator("--cpp_out", &generator, "Generate C++.");
  return protoc.Run(argc, argv);
}
