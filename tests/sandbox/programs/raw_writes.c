// Linked statically, so no preloaded library sees its calls. Run in the test project.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void show(const char* call, int result) {
  printf("%s %s\n", call, result < 0 ? strerrorname_np(errno) : "ok");
}

int main(void) {
  show("overwrite", open("model.pt", O_WRONLY | O_TRUNC));
  show("create", open("new", O_WRONLY | O_CREAT, 0644));
  show("truncate", truncate("model.pt", 0));
  show("mkdir", mkdir("folder", 0755));
  show("rename", rename("notes.txt", "model.pt"));
  show("link", link("model.pt", "again"));
  show("unlink", unlink("data/train.csv"));
  show("rmdir", rmdir("empty"));
  return 0;
}
