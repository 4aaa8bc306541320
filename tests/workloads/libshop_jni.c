// SPDX-License-Identifier: MIT
/* Native frames for Shop.java to have between its own. */
#include <jni.h>

#include "frames.h"

static inline __attribute__((always_inline)) void native_inlined(JNIEnv *env, jclass shop,
								 jlong millis)
{
	jmethodID method = (*env)->GetStaticMethodID(env, shop, "calledBack", "(J)V");

	(*env)->CallStaticVoidMethod(env, shop, method, millis);
}

KEEP void native_inner(JNIEnv *env, jclass shop, jlong millis)
{
	native_inlined(env, shop, millis);
	NO_TAIL_CALL();
}

JNIEXPORT void Java_com_shop_Shop_throughNative(JNIEnv *env, jclass shop, jlong millis)
{
	native_inner(env, shop, millis);
	NO_TAIL_CALL();
}
