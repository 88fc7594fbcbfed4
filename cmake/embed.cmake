# kernlink_embed(SYMBOL [FOLDER] [PROGRAM TARGET] [DIGEST FILE...]) puts files into the library. Each
# is named by its path below the folder:
#
#     const kl_embedded_file SYMBOL[];    see src/base/embedded.h
#     const size_t SYMBOL_sizes[];        the size of each file, in bytes
#     const char SYMBOL_digest[];         a hash of the embedded files and the DIGEST files
#
# The function adds a build rule that runs this file as a script, which writes the C source.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(kernlink_embed symbol)
    cmake_parse_arguments(PARSE_ARGV 1 given "" PROGRAM DIGEST)
    if(given_PROGRAM)
      set(folder $<TARGET_FILE_DIR:${given_PROGRAM}>)
      set(files $<TARGET_FILE:${given_PROGRAM}>)
    else()
      set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${given_UNPARSED_ARGUMENTS})
      file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*)
    endif()
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
    add_custom_command(OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} "-DFILES=${files}" "-DOTHERS=${given_DIGEST}"
              -DFOLDER=${folder} -DOUTPUT=${output} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${files} ${given_DIGEST} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
      VERBATIM)
    target_sources(kernlink_objects PRIVATE ${output})
  endfunction()
  return()
endif()

set(text "#include \"base/embedded.h\"\n\nconst kl_embedded_file ${SYMBOL}[] = {\n")
foreach(path ${FILES})
  file(RELATIVE_PATH name ${FOLDER} ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  file(SIZE ${path} size)
  string(APPEND sizes "${size}, ")
  string(APPEND text "    {\"${name}\", \"${escaped}\"},\n")
endforeach()
foreach(path ${FILES} ${OTHERS})
  file(SHA256 ${path} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
string(APPEND text "    {0},\n};\n\nconst size_t ${SYMBOL}_sizes[] = {${sizes}0};\n")
file(WRITE ${OUTPUT} "${text}const char ${SYMBOL}_digest[] = \"${digest}\";\n")
