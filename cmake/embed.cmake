# Writes the headers under ROOT/FOLDER into OUTPUT, as the definition of NAME, which
# src/targets/embedded_tiles.h declares:
#   cmake -DROOT=tiles -DFOLDER=cpu -DNAME=kCpuTiles -DOUTPUT=cpu_tiles.cpp -P embed.cmake

file(GLOB_RECURSE headers RELATIVE "${ROOT}" "${ROOT}/${FOLDER}/*.h")
set(entries "")
foreach(header IN LISTS headers)
  file(READ "${ROOT}/${header}" text)
  string(APPEND entries "    {\"${header}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
string(SHA256 hash "${entries}")

file(WRITE "${OUTPUT}" "#include \"targets/embedded_tiles.h\"

namespace tilewright {

using std::string_view_literals::operator\"\"sv;

constexpr EmbeddedFile kFiles[] = {
${entries}};

constinit const EmbeddedTiles ${NAME}{kFiles, \"${hash}\"};

}  // namespace tilewright
")
