# Writes the headers under ROOT/cpu into OUTPUT, as the definitions that
# src/targets/cpu/embedded_tiles.h declares:
#   cmake -DROOT=tiles -DOUTPUT=embedded_tiles.cpp -P embed.cmake

file(GLOB_RECURSE headers RELATIVE "${ROOT}" "${ROOT}/cpu/*.h")
set(entries "")
foreach(header IN LISTS headers)
  file(READ "${ROOT}/${header}" text)
  string(APPEND entries "    {\"${header}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
string(SHA256 hash "${entries}")

file(WRITE "${OUTPUT}" "#include \"targets/cpu/embedded_tiles.h\"

namespace tilewright::cpu {

using std::string_view_literals::operator\"\"sv;

constexpr EmbeddedFile kFiles[] = {
${entries}};

constinit const std::span<const EmbeddedFile> kTileHeaders = kFiles;
constinit const std::string_view kTileHeadersHash = \"${hash}\";

}  // namespace tilewright::cpu
")
