// Uses the parts of libc that neither Python nor coreutils reach. Run in the test project.
#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

int __xstat(int version, const char* path, struct stat* status);

static int holds(const char* path, const char* text) {
  char found[64] = "";
  FILE* file = fopen(path, "r");
  return file && fgets(found, sizeof found, file) && !fclose(file) && !strcmp(found, text);
}

static void streams(void) {
  FILE* file = fopen("model.pt", "a");
  assert(fputs("!", file) >= 0 && freopen("data/raw/c.txt", "wx", file));
  assert(fputs("c", file) >= 0 && !fclose(file));
  assert(holds("latest", "real weights!") && !fopen("notes.txt", "wx"));
  file = freopen(NULL, "w", fopen("notes.txt", "r"));
  assert(fputs("new", file) >= 0 && !fclose(file) && holds("notes.txt", "new"));
  assert(!remove("raw/a.txt") && !remove("empty") && tmpfile());
}

static void listings(void) {
  struct dirent** names;
  assert(scandir("raw", &names, NULL, alphasort) == 4 && !strcmp(names[3]->d_name, "c.txt"));
  glob_t found;
  assert(!glob("data/*/*.txt", 0, NULL, &found) && found.gl_pathc == 2);
  assert(!strcmp(found.gl_pathv[1], "data/raw/c.txt"));
  DIR* stream = opendir("raw");
  const long start = telldir(stream);
  while (readdir(stream)) continue;
  seekdir(stream, start);
  assert(readdir(stream) && !closedir(stream));
}

static void temporaries(void) {
  char folder[] = "dirXXXXXX", file[] = "fileXXXXXX.bin";
  assert(mkdtemp(folder) && !chdir(folder) && mkstemps(file, 4) >= 0);
  assert(strstr(realpath(file, NULL), getcwd(NULL, 0)) && !strstr(getcwd(NULL, 0), "/upper/"));
  struct stat status;
  assert(!utime(file, &(struct utimbuf){1, 2}) && !__xstat(1, file, &status));
  assert(status.st_mtime == 2 && !chdir(".."));
  sem_t* first = sem_open(folder, O_CREAT | O_EXCL, 0600, 1);
  assert(sem_open(folder, O_CREAT | O_EXCL, 0600, 1) == SEM_FAILED);
  assert(!sem_trywait(sem_open(folder, 0)) && sem_trywait(first) && !sem_unlink(folder));
}

static void children(void) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, "data/train.csv", O_WRONLY | O_TRUNC, 0);
  char* arguments[] = {"cat", "notes.txt", NULL};
  char* nothing[] = {NULL};
  pid_t child;
  assert(!posix_spawnp(&child, "cat", &actions, NULL, arguments, nothing) && wait(NULL));
  assert(holds("data/train.csv", "new"));
  assert(!clearenv() && !system("printf shell > model.pt") && holds("model.pt", "shell"));
  execle("/bin/sh", "sh", "-c", "cat model.pt", NULL, nothing);
}

int main(void) {
  streams();
  listings();
  temporaries();
  children();
  return 1;
}
