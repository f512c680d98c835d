# Appends C to the variable `code`: the array `symbol`, which the assembler fills with the file, and after it
# `symbol`_end, which is a NUL.
function(gpuhost_include_bytes code symbol file)
  string(APPEND ${code} "__attribute__((visibility(\"hidden\"))) extern const char ${symbol}[], ${symbol}_end[];\n"
    "__asm__(\".pushsection .rodata; .balign 64; ${symbol}: .incbin \\\"${file}\\\"; ${symbol}_end: .byte 0; .popsection\");\n")
  set(${code} "${${code}}" PARENT_SCOPE)
endfunction()
