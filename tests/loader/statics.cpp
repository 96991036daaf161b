// As dependency.c, but the text is the static of an inline function, which GCC makes unique.
inline volatile char* build_text() {
  static volatile char text[] = "BUILD=1";
  return text;
}

extern "C" int FUNCTION() { return build_text()[6] - '0'; }
