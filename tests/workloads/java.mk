# SPDX-License-Identifier: MIT
JDK    ?= /usr/lib/jvm/default-java
TOMCAT := $(patsubst %,/usr/share/java/tomcat10-%.jar,api catalina coyote servlet-api util util-scan)

WORKLOADS += $(W)/com/shop/Shop.class $(if $(SYSROOT),,$(W)/com/shop/ShopWeb.class)

$(W)/libshop_jni.so $(O)/tidy/tests/workloads/libshop_jni.ok: \
	WORKLOAD_FLAGS += -g -isystem $(JDK)/include -isystem $(JDK)/include/linux

# For the oldest JDK that asp reads, and with nothing to link as it runs.
$(W)/com/shop/%.class: tests/workloads/%.java
	$(call step,JAVAC)
	$(Q)javac --release 11 -XDstringConcat=inline -cp $(subst $() ,:,$(TOMCAT)) -d $(W) $<
