# Embeds the headers that the cpu device compiles kernels against, so that an install needs no data
# files. Included by the build, it adds the rule. Run as a script by that rule, it writes the source.
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(watch CONFIGURE_DEPENDS)
endif()
file(GLOB runtime_headers ${watch} ${root}/src/compile/runtime/*.h ${root}/src/device/cpu_abi.h)
file(GLOB host_sources ${watch} ${root}/src/compile/host*.c ${root}/src/compile/probe.c)

if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/runtime_text.c)
  add_custom_command(OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_LIST_FILE}
    DEPENDS ${runtime_headers} ${host_sources} ${CMAKE_CURRENT_LIST_FILE}
    VERBATIM)
  target_sources(kernlink_objects PRIVATE ${embedded})
  return()
endif()

set(text "#include \"compile/host_headers.h\"\n\nconst kl_host_header kl_host_headers[] = {\n")
foreach(path ${runtime_headers})
  get_filename_component(name ${path} NAME)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND text "    {\"${name}\", \"${escaped}\"},\n")
endforeach()

# The back end's own sources count too, since they decide what a kernel compiles to.
foreach(path ${runtime_headers} ${host_sources})
  file(SHA256 ${path} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE ${OUTPUT} "${text}    {0},\n};\n\nconst char kl_host_digest[] = \"${digest}\";\n")
